"""What the parent of forked processes does once, so that they need not."""

import io
from contextlib import redirect_stdout, suppress

import lightning.pytorch.strategies.model_parallel  # noqa: F401
import torch.distributed.fsdp
import torch.utils.tensorboard  # noqa: F401
import transformers.models.llama.modeling_llama  # noqa: F401

from mage_pl.cli.main import main
from mage_pl.config import registry

with redirect_stdout(io.StringIO()), suppress(SystemExit):
    main(["fit", "--config=kuhn_tiny", "--print_config"])
registry._entries.cache_clear()  # a test may install more
