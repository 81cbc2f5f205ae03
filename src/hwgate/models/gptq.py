"""Names the layers that a GPTQ checkpoint quantizes, where its configuration does not.

vLLM reads them from the weights' headers. With no weights, most releases would build every layer unquantized.
"""

from collections.abc import Mapping, Sequence

from hwgate.models.arguments import Notes
from hwgate.models.shapes import Config

KEY = "modules_in_block_to_quantize"
# vLLM matches these as substrings. Quantizers leave routers and narrow gates alone, and so does this list.
USUAL = """q_proj k_proj v_proj o_proj gate_proj up_proj down_proj q_a_proj q_b_proj kv_a_proj kv_b_proj
in_proj_qkv in_proj_z out_proj c_attn c_proj c_fc fc1 fc2 query_key_value attention.dense dense_h_to_4h
dense_4h_to_h W_pack attention.wqkv attention.wo feed_forward.w mixer.in_proj"""


def are_named(table: Config) -> bool:
    """Whether the configuration says which layers are quantized, so that nothing has to be assumed."""
    method = str(
        table.get("quant_method", "gptq" * ("desc_act" in table) or "awq" * ("w_bit" in table))
    ).lower()
    key = KEY if method.startswith("gptq") else "modules_to_not_convert" if method.startswith("awq") else None
    return not key or bool(table.get(key))


def name_layers(tables: Sequence[Config], side_files: Mapping[str, Config], notes: Notes) -> None:
    own_file = side_files.get("quantize_config.json")
    unnamed = [
        table
        for table in tables
        if str(table.get("quant_method", "gptq" * (table is own_file))).lower().startswith("gptq")
        and not table.get(KEY)
    ]
    for table in unnamed:
        table[KEY] = USUAL.split()
    if unnamed:
        notes.changes.append("GPTQ is taken to cover the attention and MLP projections")
