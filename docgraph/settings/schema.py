"""Every setting, with its default, its meaning and its check."""

import json
import math
from contextlib import suppress
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from docgraph.errors import one_of

GNN_NAMES = ("egcn", "gat", "gcn", "sgc")
EDGE_RULE_NAMES = ("threshold", "neighbours", "edge_budget")
THRESHOLD_RULE_NAMES = ("threshold", "edge_budget")
"""A budget comes to a threshold too, which new text has to meet."""
INT8_AND_THRESHOLD = (
    "int8 would move cosines across graph.threshold, or across that of graph.edge_budget; "
    "leave precision at auto, or use graph.neighbours"
)

Weighting = Literal["reference", "equations"]
Pooling = Literal["auto", "cls", "mean"]
Text = Literal["raw", "cleaned"]
Metric = Literal["auto", "accuracy", "macro_f1", "micro_f1"]
LearnerName = Literal["auto", "fasttext", "leam", "lstm", "swem"]

LEARNER_NAMES: tuple[str, ...] = get_args(LearnerName)[1:]
"""Each is a file in `parts/learners/`, and a preset."""


def setting(default: Any, meaning: str, **limits: Any) -> Any:
    return Field(default, description=meaning, **limits)


def is_plugin(gnn: object) -> bool:
    return isinstance(gnn, str) and (":" in gnn or gnn.endswith(".py"))


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class DataSettings(Section):
    validation_fraction: float | None = setting(
        None,
        "Share of the training rows held out to choose on. Null: 0.1, or cross-validation if that is under 100 rows.",
        gt=0,
        lt=1,
    )
    test_fraction: float = setting(0.1, "Share held out for testing, where no split is given.", ge=0, lt=1)
    split_seed: int = setting(0, "Seed of the split, which all trials share.", ge=0)
    scoring: Literal["inductive", "transductive"] = setting(
        "inductive", "Whether held-out rows stay out of the graph (inductive) or join it without labels."
    )


class WordSettings(Section):
    cleaning: Literal["unicode", "paper", "textsgc"] = setting(
        "unicode", "NFKC words of any script, or ASCII only as in the paper or in TextSGC."
    )
    stop_words: str = setting("english", "A language that NLTK has a list for, or `none`.")
    stemming: str = setting("none", "A language that NLTK's Snowball stemmer knows, or `none`.")
    min_count: int | None = setting(None, "Rarer words are dropped. Null: 2 with `unicode`, else 5.", ge=1)

    @property
    def least_count(self) -> int:
        return self.min_count or (2 if self.cleaning == "unicode" else 5)


class GraphSettings(Section):
    threshold: float | None = setting(None, "Join documents whose cosine is above this.", ge=0, le=1)
    neighbours: int | None = setting(None, "Join each document to this many nearest ones.", ge=1, le=256)
    edge_budget: float | None = setting(
        None, "Join the most similar pairs, until a document has this many edges on average.", gt=0
    )
    similarity_encoder: str | None = setting(
        None, "The encoder behind the cosines. Null: the pretrained `encoder`, with all its settings."
    )
    similarity_text: Text = setting("raw", "What a named similarity encoder reads.")
    similarity_pooling: Pooling = setting("auto", "How a named similarity encoder pools.")
    similarity_tokens: int = setting(512, "How many tokens a named similarity encoder reads.", ge=4)
    word_edges: bool = setting(
        True, "Whether words are joined by positive pointwise mutual information (PPMI)."
    )
    tfidf_edges: bool = setting(True, "Whether documents are joined to their words by TF-IDF.")
    window: int = setting(20, "Words in the sliding window of PPMI.", ge=2, le=1000)
    pmi: Weighting = setting("reference", "PMI as the reference code has it, or as the paper prints it.")
    tfidf: Weighting = setting("reference", "TF-IDF as the reference code has it, or as the paper prints it.")

    @property
    def edge_rule(self) -> tuple[str, float] | None:
        """The setting that chooses the document edges, and its value."""
        chosen = ((name, getattr(self, name)) for name in EDGE_RULE_NAMES)
        return next(((name, value) for name, value in chosen if value is not None), None)

    @property
    def has_threshold(self) -> bool:
        return any(getattr(self, name) is not None for name in THRESHOLD_RULE_NAMES)

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if sum(getattr(self, name) is not None for name in EDGE_RULE_NAMES) > 1:
            raise ValueError(f"set only one of {one_of(f'graph.{name}' for name in EDGE_RULE_NAMES)}")
        return self


class EncoderSettings(Section):
    name: str = setting(
        "sentence-transformers/all-MiniLM-L6-v2", "A Hugging Face id or a folder.", min_length=1
    )
    text: Text = setting("raw", "Whether it reads the text as written, or only the graph's words.")
    pooling: Pooling = setting(
        "auto", "`auto` is a sentence encoder's own way, and `cls` for a BERT-like model."
    )
    prompt: str | None = setting(
        None,
        "What is put before every text, such as E5's `query: `. Null: the encoder's default prompt, if any.",
    )
    max_tokens: int | None = setting(
        None,
        "Tokens that it reads at once, up to its own limit. Null: 256, or a sentence encoder's length if less.",
        ge=4,
    )
    chunks: int = setting(1, "Pieces of `max_tokens` that it reads of a text. The rest is cut.", ge=1, le=64)


class FinetuneSettings(Section):
    epochs: int | None = setting(None, "Upper bound. Null: enough for 600 steps, from 3 to 20.", ge=1)
    patience: int = setting(3, "Stop after this many epochs with no gain on validation.", ge=1)
    lr: float | None = setting(None, "Null: 3e-5 at width 768, more for narrower encoders.", gt=0)
    batch_size: int = setting(32, "Documents in a step.", ge=1)
    frozen_layers: int = setting(0, "The lowest layers that stay as they are, with the embeddings.", ge=0)
    schedule: Literal["linear", "step"] = setting(
        "linear", "Warm-up, linear decay and clipping, or the reference code's rate × 0.1 at epoch 30."
    )
    head: Literal["random", "class_means"] = setting(
        "random", "How the head starts. From the classes' mean vectors, a few steps are enough."
    )
    masking: float = setting(0.0, "The share of a text's tokens that each step hides.", ge=0, le=0.9)
    class_names: bool = setting(False, "Add each class's name as one more example, where it is words.")
    seed: int = setting(0, "Apart from `seed`, so that trials share one fine-tuned encoder.", ge=0, lt=2**32)


class ModelSettings(Section):
    """Its extra fields are the settings that a plug-in declares."""

    model_config = ConfigDict(extra="allow")

    learner: LearnerName = setting(
        "auto",
        "`auto` is the model that `model.gnn` and `model.features` describe. "
        "The others are small networks that start from the word pieces of `encoder.name`.",
    )
    gnn: str = setting("gcn", f"{', '.join(GNN_NAMES)}, none, `package.module:Class` or `file.py:Class`.")
    gnn_weight: float = setting(0.7, "λ: the GNN's share of the prediction, beside the head's.", ge=0, le=1)
    features: Literal["encoder", "encoder_words", "one_hot", "tfidf", "encoder_tfidf", "encoder_topics"] = (
        setting(
            "encoder",
            "The encoder's vectors with zero or learned word rows, or one-hot nodes. "
            "With no GNN: TF-IDF, alone or joined to the encoder's vectors, or those joined to its main components.",
        )
    )
    layers: int = setting(2, "Depth of the GNN.", ge=1, le=16)
    hidden: int = setting(200, "Width of a hidden layer, or of each of its GAT heads.", ge=1)
    bias: bool = setting(True, "Whether the built-in layers learn a bias. TextGCN's don't.")
    activation: Literal["elu", "relu"] = setting("elu", "Between layers.")
    dropout: float = setting(0.5, "Between layers; for GAT, on features and attention too.", ge=0, le=0.99)
    heads: int = setting(8, "Attention heads in GAT's hidden layers.", ge=1)
    channels: int = setting(4, "P: the edge channels of `egcn`.", ge=1)
    edge_normalisation: Literal["symmetric", "doubly_stochastic"] = setting("symmetric", "For `egcn`.")
    standardise: bool = setting(True, "Centre and scale the encoder's vectors before the GNN.")
    min_max_scaling: bool = setting(False, "Scale one-hot features by their propagated range, as SGC does.")
    linear: Literal["logistic", "svm"] = setting("logistic", "How a head is fitted to fixed features.")
    word_pairs: bool = setting(False, "Add pairs of adjacent words to TF-IDF features.")

    @property
    def names_plugin(self) -> bool:
        return is_plugin(self.gnn)

    @field_validator("gnn")
    @classmethod
    def _known_gnn(cls, name: str) -> str:
        if name not in (*GNN_NAMES, "none") and not is_plugin(name):
            raise ValueError(f"choose {one_of((*GNN_NAMES, 'none'))}, or a plug-in as file.py:Class")
        return name


class TrainSettings(Section):
    epochs: int | None = setting(
        None, "Upper bound. Null: 200, or 50 for `joint`, or 30 for a small network.", ge=1
    )
    patience: int | None = setting(
        None, "Epochs to wait for a gain. Null: 20, or 3 for `joint` and small networks.", ge=1
    )
    lr: float | None = setting(
        None, "Null: 0.02 for a GNN (GAT 0.005), 0.001 under `joint`, and a small network's own.", gt=0
    )
    encoder_lr: float = setting(1e-5, "The head's, and under `joint` the encoder's.", ge=0)
    weight_decay: float = setting(0.0, "L2 penalty on the GNN's weights.", ge=0)
    batch_size: int = setting(64, "Documents in a step of `joint` or of a small network.", ge=1)
    optimizer: Literal["adam", "lbfgs"] = setting("adam", "An epoch of `lbfgs` is 20 iterations, no dropout.")
    loss: Literal["both", "mixture", "branches"] = setting(
        "both",
        "The mixture's cross-entropy (the paper's), each branch's own, or both. "
        "With `branches` and fixed vectors, all values of λ share one training.",
    )


class LabelSettings(Section):
    smoothing: float = setting(
        0.0,
        "α: the share of a prediction that comes from the nearest documents and their labels.",
        ge=0,
        le=0.9,
    )
    neighbours: int = setting(10, "Nearest documents of each kind that smoothing reads.", ge=1, le=256)
    word_share: float = setting(
        0.0,
        "Among the graph's documents: the share of TF-IDF's neighbours, beside the encoder's.",
        ge=0,
        le=1,
    )
    spreading: bool = setting(False, "Learn also from the labels that the graph gives to unlabelled rows.")
    self_training: int = setting(0, "Rounds of fitting a linear model to its own surest labels.", ge=0, le=10)
    refit: bool = setting(False, "After validation, let a linear model and smoothing use its labels too.")


class Settings(Section):
    recipe: Literal["frozen", "cached", "joint"] = setting("frozen", "How the encoder is trained.")
    seed: int = setting(0, "Seed of the trial.", ge=0, lt=2**32)
    metric: Metric = setting(
        "auto", "What chooses epochs and winners. `auto`: accuracy, or micro-F1 for multi-label data."
    )
    class_weight: str = setting(
        "none",
        'What the rows of each class count in the loss: `none`, `balanced`, or JSON such as `{"spam": 3}`.',
    )
    precision: Literal["auto", "fp32", "bf16", "int8"] = setting(
        "auto",
        "The encoder's. `auto`: int8 on an x86 CPU, for the recipe `frozen` with no threshold or edge budget; "
        "otherwise bf16 where native.",
    )
    float_precision: Literal["auto", "fp32", "bf16"] = setting(
        "auto",
        "Under int8: for fine-tuning, and for encoders that can't run in int8. `auto`: bf16 where native.",
    )
    average: int = setting(
        1, "In a sweep: average with the best models of other encoders, so many in all.", ge=1
    )
    data: DataSettings = DataSettings()
    words: WordSettings = WordSettings()
    graph: GraphSettings = GraphSettings()
    encoder: EncoderSettings = EncoderSettings()
    finetune: FinetuneSettings = FinetuneSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    labels: LabelSettings = LabelSettings()

    @field_validator("class_weight", mode="before")
    @classmethod
    def _known_class_weight(cls, given: Any) -> str:
        if given in ("none", "balanced"):
            return given
        with suppress(ValueError, TypeError, AttributeError):
            weights = json.loads(given) if isinstance(given, str) else given
            if all(0 < weight < math.inf for weight in weights.values()):
                return json.dumps(
                    {str(name): float(weight) for name, weight in weights.items()}, sort_keys=True
                )
        raise ValueError("choose none or balanced, or map classes to weights above 0")

    @model_validator(mode="after")
    def _int8_can_be_used(self) -> Self:
        if self.precision == "int8" and self.graph.has_threshold:
            raise ValueError(INT8_AND_THRESHOLD)
        if self.precision == "int8" and self.recipe == "joint":
            raise ValueError("the recipe joint trains the encoder, which int8 can't; leave precision at auto")
        return self

    @property
    def float_format(self) -> str:
        """The precision of all that isn't run in int8."""
        chosen = self.float_precision if self.precision == "int8" else self.precision
        return "fp32" if chosen == "auto" else chosen

    @property
    def similarity(self) -> EncoderSettings:
        """The encoder whose cosines choose the document edges."""
        graph = self.graph
        if graph.similarity_encoder is None:
            return self.encoder
        return EncoderSettings(
            name=graph.similarity_encoder,
            text=graph.similarity_text,
            pooling=graph.similarity_pooling,
            max_tokens=graph.similarity_tokens,
        )
