from typing import Any


def token_values(config: Any) -> int:
    """How many values the keys and values of one token have, in all layers."""
    text = config.get_text_config()
    heads = getattr(text, "num_attention_heads", 0)
    width = getattr(text, "head_dim", None) or text.hidden_size // max(heads, 1)
    return int(
        2 * text.num_hidden_layers * (getattr(text, "num_key_value_heads", None) or heads) * width
    )
