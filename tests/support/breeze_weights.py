"""Seeded weights under Breeze's names. No norm, bias or scale is left at a neutral value.

Random weights never stop, so the backbone's first channels count stages. Each first code belongs to
a stage, the head favours the same stage or the next, and after the last it favours the stop.
"""

import math
from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16

_MARK, _FAVOUR = 4, 6  # the size of a stage's channel, and the head's weight for it


@dataclass(frozen=True)
class _Net:
    """Adds tensors under a prefix."""

    tensors: dict
    rng: np.random.Generator
    dtype: type
    prefix: str = ""

    def __truediv__(self, name):
        return _Net(self.tensors, self.rng, self.dtype, f"{self.prefix}{name}.")

    def normal(self, name, shape, deviation, mean=0):
        values = self.rng.standard_normal(shape, np.float32)
        values *= deviation
        values += mean
        stored = self.tensors[self.prefix + name] = values.astype(self.dtype, copy=False)
        return stored

    def matrix(self, name, *shape, gain=1.0):
        return self.normal(f"{name}.weight", shape, gain / math.sqrt(math.prod(shape[1:])))

    def biased(self, name, *shape, gain=1.0):
        self.matrix(name, *shape, gain=gain)
        self.normal(f"{name}.bias", shape[0], 0.05 * gain)

    def scale(self, name, size, mean=1.0, offset=0):
        return self.normal(name, size, mean / 5, mean - offset)


def _attention(layer, stack, gain=1.0):
    width, size = stack["hidden_size"], stack["head_dim"]
    queries, keys = size * stack["num_attention_heads"], size * stack["num_key_value_heads"]
    for name, outputs in (("q", queries), ("k", keys), ("v", keys)):
        layer.matrix(f"self_attn.{name}_proj", outputs, width)
    return layer.matrix("self_attn.o_proj", width, queries, gain=gain)


def _gated(layer, stack, gain=1.0):
    for name in ("gate", "up"):
        layer.matrix(f"mlp.{name}_proj", stack["intermediate_size"], stack["hidden_size"])
    return layer.matrix(
        "mlp.down_proj", stack["hidden_size"], stack["intermediate_size"], gain=gain
    )


def _layers(net, stack):
    return [net / "layers" / n for n in range(stack["num_hidden_layers"])]


def _llama(net, stack, untouched=0):
    """No layer writes to the first `untouched` channels."""
    width, gain = stack["hidden_size"], stack["num_hidden_layers"] ** -0.5
    for layer in _layers(net, stack):
        _attention(layer, stack, gain)[:untouched] = _gated(layer, stack, gain)[:untouched] = 0
        for name in ("input", "post_attention"):
            layer.scale(f"{name}_layernorm.weight", width)
    net.scale("norm.weight", width)[:untouched] = 1


def _qk_norms(net, stack, offset=0):
    for layer in _layers(net, stack):
        for name in "qk":
            layer.scale(f"self_attn.{name}_norm.weight", stack["head_dim"], 1.3, offset)


def _text_encoder(net, stack):
    """Its first channel is positive for every token, which starts the first stage."""
    width, gain = stack["hidden_size"], (2 * stack["num_hidden_layers"]) ** -0.5
    net.matrix("embed_tokens", stack["vocab_size"], width)[:, 0] = _MARK / math.sqrt(width)
    net.normal("embed_tokens.eoi_embedding", width, 1)
    _qk_norms(net, stack, offset=1)
    for layer in _layers(net, stack):
        _attention(layer, stack)
        _gated(layer, stack)
        for name in ("self_attn", "feedforward"):
            layer.scale(f"pre_{name}_layernorm.weight", width, offset=1)
            layer.scale(f"post_{name}_layernorm.weight", width, gain, offset=1)[0] = -1
    net.scale("norm.weight", width, offset=1)[0] = 0


def generator(config, codes, stages, stops):
    net = _Net({}, np.random.default_rng(0), bfloat16)
    text, backbone, depth = (
        config[f"{name}_config"] for name in ("text_encoder", "backbone", "depth_decoder")
    )
    width, vocabulary, counting = backbone["hidden_size"], config["audio_vocab_size"], stages + 1
    _text_encoder(net / "text_encoder", text)
    projection = net.matrix("text_encoder_proj", width, text["hidden_size"])
    projection[:counting], projection[0, 0] = 0, 1.4
    _llama(net / "backbone_model", backbone, untouched=counting)
    _qk_norms(net / "backbone_model", backbone)

    own = net / "depth_decoder.model"
    _llama(own, depth)
    own.matrix("inputs_embeds_projector", depth["hidden_size"], width, gain=2)
    table = own.normal("embed_tokens.weight", (16 * vocabulary, width), 0.25)
    shape = 15, depth["hidden_size"], vocabulary
    net.normal("depth_decoder.codebooks_head.weight", shape, 2 / shape[1] ** 0.5)[..., codes:] *= 8

    head, ids = net.matrix("lm_head", vocabulary + 1, width, gain=1.5), np.arange(codes)
    table[:, :counting] = head[:, :counting] = head[-1] = 0
    table[ids, 1 + ids % stages] = _MARK
    head[ids, ids % stages] = head[ids, 1 + ids % stages] = _FAVOUR
    head[codes:-1, :counting] = 3 * _FAVOUR  # the reserved ids win unless they are masked
    head[-1, stages] = 2 * _FAVOUR if stops else -2 * _FAVOUR

    net.tensors["embed_text_tokens.weight"] = np.zeros((text["vocab_size"], width), bfloat16)
    net.matrix("codec_model.downsample.conv", 4, 4, 4)
    return net.tensors


def codec(config):
    net = _Net({}, np.random.default_rng(1), np.float32)
    _decoder(net / "decoder", config["decoder_config"])
    _encoder(net / "encoder", config["encoder_config"])
    return net.tensors


def _quantizer(net, width, code_width):
    net.matrix("input_proj", code_width, width, 1)
    net.matrix("output_proj", width, code_width, 1)


def _codebook(book, total, shape, deviation):
    usage = book.normal("cluster_usage", shape[0], 0.2, mean=2)
    book.normal(total, shape, deviation)[:] *= usage[:, None]


def _layer_scales(net, stack):
    for layer in _layers(net, stack):
        for name in ("self_attn", "mlp"):
            layer.scale(f"{name}_layer_scale.scale", stack["hidden_size"], 0.6)


def _snake(net, channels):
    for name in ("alpha", "beta"):
        net.normal(name, channels, 0.3)


def _upsampling(net, inputs, outputs, stride, span):
    net.normal("conv.weight", (inputs, outputs, span * stride), 0.7 / math.sqrt(span * inputs))
    net.normal("conv.bias", outputs, 0.05)


def _decoder(net, config):
    width, latent, channels = config["codebook_dim"], config["latent_dim"], config["decoder_dim"]
    for name, count in (("rvq_first", 1), ("rvq_rest", 15)):
        _quantizer(own := net / "quantizer" / name, width, width // 2)
        for n in range(count):
            shape = config["codebook_size"], width // 2
            _codebook(own / f"vq.layers.{n}._codebook", "embedding_sum", shape, 0.25)
    net.biased("pre_conv.conv", latent, width, 3)
    own = net / "pre_transformer"
    own.biased("input_proj", config["hidden_size"], latent)
    _llama(own, config)
    _layer_scales(own, config)
    own.biased("output_proj", latent, config["hidden_size"])
    for n, stride in enumerate(config["upsampling_ratios"]):
        _upsampling(net / "upsample" / n / 0, latent, latent, stride, span=1)
        own = net / "upsample" / n / 1
        own.biased("dwconv.conv", latent, 1, 7)
        own.scale("norm.weight", latent)
        own.normal("norm.bias", latent, 0.1)
        own.biased("pwconv1", 4 * latent, latent)
        own.biased("pwconv2", latent, 4 * latent)
        own.scale("gamma", latent, 0.7)
    net.biased("decoder.0.conv", channels, latent, 7)
    for n, stride in enumerate(config["upsample_rates"], 1):
        own = net / "decoder" / n / "block"
        _snake(own / 0, channels)
        _upsampling(own / 1, channels, channels := channels // 2, stride, span=2)
        for unit in (own / 2, own / 3, own / 4):
            for number, taps in ((1, 7), (2, 1)):
                _snake(unit / f"act{number}", channels)
                unit.biased(f"conv{number}.conv", channels, channels, taps, gain=0.5)
    _snake(net / "decoder.5", channels)
    net.biased("decoder.6.conv", 1, channels, 7, gain=0.1)


def _encoder(net, config):
    width, channels, own = config["hidden_size"], config["num_filters"], net / "encoder.layers"
    own.biased("0.conv", channels, 1, 7, gain=5)
    for n, stride in enumerate(reversed(config["upsampling_ratios"])):
        own.biased(f"{3 * n + 1}.block.1.conv", channels // 2, channels, 3)
        own.biased(f"{3 * n + 1}.block.3.conv", channels, channels // 2, 1)
        own.biased(f"{3 * n + 3}.conv", 2 * channels, channels, 2 * stride)
        channels *= 2
    own.biased("14.conv", width, channels, 3)
    _layer_scales(net / "encoder_transformer", config)
    for layer in _layers(net / "encoder_transformer", config):
        _attention(layer, config)
        layer.matrix("mlp.fc1", config["intermediate_size"], width)
        layer.matrix("mlp.fc2", width, config["intermediate_size"])
        for name in ("input", "post_attention"):
            layer.scale(f"{name}_layernorm.weight", width)
            layer.normal(f"{name}_layernorm.bias", width, 0.1)
    net.matrix("downsample.conv", width, width, 4)
    shape = config["codebook_size"], config["codebook_dim"]
    for kind, count in (("semantic", 1), ("acoustic", config["num_quantizers"] - 1)):
        _quantizer(own := net / f"quantizer.{kind}_residual_vector_quantizer", width, shape[1])
        for n in range(count):
            _codebook(book := own / f"layers.{n}.codebook", "embed_sum", shape, 0.3 * 0.8**n)
            book.normal("initialized", 1, 0, mean=1)
