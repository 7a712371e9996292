# One image for Ray's nodes, MLflow, the jobs and the pipeline's steps. Build it from the repository's root:
#   docker build -f k8s/Dockerfile --build-arg DEVICE=cuda -t REGISTRY/docgraph:cuda .
ARG BASE=python:3.11.16-slim-trixie
FROM ${BASE}

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
COPY constraints.txt /opt/docgraph/

# cpu or cuda. PyPI's torch brings CUDA's libraries, so a node supplies only the driver.
ARG DEVICE=cpu
RUN case "$DEVICE" in \
      cpu) pip install -c /opt/docgraph/constraints.txt --no-deps --index-url https://download.pytorch.org/whl/cpu torch ;; \
      cuda) pip install -c /opt/docgraph/constraints.txt torch ;; \
      *) echo "DEVICE is '$DEVICE'; choose cpu or cuda" >&2; exit 2 ;; \
    esac

# A pipeline's step needs only kfp's own code, and kfp's dependencies would conflict with the constraints.
ARG KFP=2.18.2
COPY . /opt/docgraph/source
RUN pip install -c /opt/docgraph/constraints.txt '/opt/docgraph/source[cluster]' \
 && pip install --no-deps "kfp==$KFP" \
 && rm -r /opt/docgraph/source \
 && useradd --uid 1000 --user-group --home-dir /tmp --no-create-home docgraph \
 && install -d -o docgraph -g docgraph /opt/huggingface

# Some clouds mount the GPU's driver under /usr/local/nvidia. PyTorch's Triton kernels would need a C compiler.
ENV HOME=/tmp \
    TORCH_DISABLE_NATIVE_JIT=1 \
    HF_HOME=/opt/huggingface \
    PYTHONUNBUFFERED=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PATH=$PATH:/usr/local/nvidia/bin
USER 1000:1000
WORKDIR /tmp

# Hugging Face ids to bake in, with spaces between them.
ARG ENCODERS=""
RUN if [ -n "$ENCODERS" ]; then python -m docgraph.deploy stage --encoder $ENCODERS; fi

CMD ["docgraph", "--help"]
