"""Writes a Llama of two layers, with random weights and no tokenizer, to the given path."""

import sys

# Only `cargo xtask test --stacks` installs these.
import gguf  # type: ignore[import-not-found, unused-ignore]
import numpy  # type: ignore[import-not-found, unused-ignore]

LAYERS = 2
WIDTH = 256
HEADS = 4
FEED_FORWARD = 512
VOCABULARY = 512

LAYER_MATRICES = {
    "attn_q": (WIDTH, WIDTH),
    "attn_k": (WIDTH, WIDTH),
    "attn_v": (WIDTH, WIDTH),
    "attn_output": (WIDTH, WIDTH),
    "ffn_gate": (FEED_FORWARD, WIDTH),
    "ffn_up": (FEED_FORWARD, WIDTH),
    "ffn_down": (WIDTH, FEED_FORWARD),
}


def main(path: str) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(LAYERS)
    writer.add_context_length(512)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("no_vocab")

    random = numpy.random.default_rng(0)

    # llama.cpp hands matrices that are not quantized to rocBLAS, which uses its database for them.
    def add_matrix(name: str, shape: tuple[int, int]) -> None:
        writer.add_tensor(f"{name}.weight", random.normal(0, 0.02, shape).astype(numpy.float16))

    def add_norm(name: str) -> None:
        writer.add_tensor(f"{name}.weight", numpy.ones(WIDTH, numpy.float32))

    add_matrix("token_embd", (VOCABULARY, WIDTH))
    for layer in range(LAYERS):
        add_norm(f"blk.{layer}.attn_norm")
        add_norm(f"blk.{layer}.ffn_norm")
        for name, shape in LAYER_MATRICES.items():
            add_matrix(f"blk.{layer}.{name}", shape)
    add_norm("output_norm")
    add_matrix("output", (VOCABULARY, WIDTH))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
