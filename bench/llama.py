"""llama.cpp as a peer: writes a transformers model in its format, and decodes greedily with it."""

import ctypes

import numpy as np

TYPES = {"float16": "f16", "int8": "q8_0", "int4": "q4_0"}  # Its match for each `weight_dtype`.


def _paired(weights, heads):
    """Its rotary embedding turns neighbours, where transformers turns the two halves of a head."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def write_float16(module, path):
    """For Llama or GPT-2. It is given token ids, so it needs no vocabulary."""
    import gguf

    config = module.config
    is_llama, heads = config.model_type == "llama", config.num_attention_heads
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(heads)
    if is_llama:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    else:
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    kind = gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.GPT2
    names = gguf.get_tensor_name_map(kind, config.num_hidden_layers)
    for name, parameter in module.named_parameters():
        weights = parameter.detach().numpy()
        if ".q_proj." in name or ".k_proj." in name:
            weights = _paired(weights, heads if ".q_" in name else config.num_key_value_heads)
        if weights.ndim == 2 and ".wpe." not in name:
            weights = np.ascontiguousarray(weights.T if ".c_" in name else weights, np.float16)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantised(path, weight_dtype):
    """Return the file in another of `TYPES`, made by llama.cpp's own rules."""
    import llama_cpp

    if (name := TYPES[weight_dtype]) == "f16":
        return path
    settings, target = llama_cpp.llama_model_quantize_default_params(), path.with_stem(name)
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{name.upper()}")
    assert not llama_cpp.llama_model_quantize(bytes(path), bytes(target), ctypes.byref(settings))
    return target


def greedy(path, threads):
    """Return a function from a prompt and a count to the prompt with that many more tokens."""
    import llama_cpp

    model = llama_cpp.Llama(str(path), n_threads=threads, n_threads_batch=threads, verbose=False)

    def generate(prompt, count):
        model.reset()
        tokens = prompt[0].tolist()
        for _ in range(count):
            model.eval(tokens[model.n_tokens :])
            logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
            tokens.append(int(np.ctypeslib.as_array(logits, [model.n_vocab()]).argmax()))
        return np.array([tokens])

    return generate
