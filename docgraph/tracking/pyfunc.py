"""The registered model's entry point. MLflow copies this file and runs it, so nothing is pickled."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from docgraph.errors import UserError
from docgraph.inference.model import Model


class DocGraphModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self._model = Model.load(Path(context.artifacts["model"]))

    def predict(
        self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None
    ) -> pd.DataFrame:
        # Lists and arrays arrive too. MLflow enforces every type hint except this one.
        options = params or {}
        try:
            columns = self._model.predict_columns(
                model_input, options.get("top_k", 0), options.get("nearest", 0)
            )
        except UserError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return pd.DataFrame(columns)


set_model(DocGraphModel())
