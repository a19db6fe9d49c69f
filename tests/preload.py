"""What the parent of forked processes does once, so that they need not."""

import io
from contextlib import redirect_stdout, suppress
from importlib import import_module

from mage_pl.cli.main import main
from mage_pl.config import registry

with redirect_stdout(io.StringIO()), suppress(SystemExit):
    main(["fit", "--config=kuhn_tiny", "--print_config"])
for name in (
    "lightning.pytorch.strategies.model_parallel",
    "torch.distributed.fsdp",
    "torch.utils.tensorboard",
    "transformers.models.llama.modeling_llama",
):
    import_module(name)
registry._entries.cache_clear()  # a test may install more
