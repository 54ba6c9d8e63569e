// BERT: an encoder with bidirectional attention, learned positions, and LayerNorm after each residual sum (post-norm).
// A cross-encoder, for reranking, reads two texts as one input and has a classification head that scores the pair.
#include "models/blocks/attention.h"

namespace samovar {
namespace {

// BERT's pooler (cls, with tanh), and then the classifier (cls.output).
void classification_head(ModelBuilder& model, Value x) {
  const Scope top = model.top();
  const std::string& source = model.checkpoint().settings().source();
  if (!model.has(top, "cls.output"))
    fail("{} describes no head that scores, so the model cannot rerank. Use a cross-encoder.", source);
  if (const size_t labels = model.rows_of("cls.output"); labels != 1)
    fail("{} describes a classifier with {} labels, and reranking needs one score. Use a cross-encoder.", source,
         labels);
  if (model.rows_of("token_types") < 2)
    fail("{} has one token type, and pairs of texts are supported only with two. Use another cross-encoder.", source);

  if (!model.has(top, "cls")) {
    fail(
        "{} lacks BERT's pooler (cls.weight), which its converter left out, so its scores would not be the model's. "
        "Use the model's folder, or convert that with 'samovar convert'.",
        source);
  }
  model.settings().accept("classifier.activation", std::string("tanh"));
  model.settings().accept("classifier.pooling_type", static_cast<int64_t>(Pooling::cls));

  // A soft cap with its default limit of 1 is tanh.
  x = model.ops().linear(x, {model.float_projection(top, "cls", x.width, {x.width}), Activation::soft_cap});
  model.ops().linear(x, {model.float_projection(top, "cls.output", x.width, {1})});
}

void describe_bert(ModelBuilder& model) {
  const ModelSettings& settings = model.settings();
  if (settings.flag("attention.causal") == true) settings.refuse("attention.causal", "must be false");
  const size_t width = settings.size("embedding_length");
  const Activation activation = read_activation(settings, Activation::gelu);

  Value x = model.embed_tokens(width);
  x = x + model.embed("token_types", ops::Embed::By::segment, width, model.rows_of("token_types"));
  x = x + model.embed("position_embd", ops::Embed::By::position, width, settings.size("context_length"));
  x = layer_norm(model.top(), "token_embd_norm", x);
  for (const Scope layer : model.layers()) {
    const Value attended = self_attention(layer, x, {.heads = Heads::read(layer), .is_causal = false});
    x = layer_norm(layer, "attn_output_norm", x + attended);
    x = layer_norm(layer, "layer_output_norm", x + mlp(layer, x, activation));
  }
  if (model.pooling() == Pooling::rank) {
    classification_head(model, x);
  } else {
    for (const char* head : {"cls", "cls.output"}) model.skip(model.top(), head);
  }
}

void translate_bert(ModelSettings& settings) {
  if (settings.config().text("position_embedding_type").value_or("absolute") != "absolute")
    settings.refuse("position_embedding_type", "must be 'absolute'");
  if (settings.config().flag("is_decoder") == true) settings.refuse("is_decoder", "must be false");
  settings.derive("attention.causal", false);
}

}  // namespace

Family bert_family() {
  return {.architecture = "bert",
          .model_types = {"bert"},
          .describe = describe_bert,
          .translate = translate_bert,
          .defaults = R"({"layer_norm_eps": 1e-12, "max_position_embeddings": 512})",
          .settings = {{"block_count", "num_hidden_layers"},
                       {"context_length", "max_position_embeddings"},
                       {"embedding_length", "hidden_size"},
                       {"feed_forward_length", "intermediate_size"},
                       {"activation", "hidden_act"},
                       {"attention.head_count", "num_attention_heads"},
                       {"attention.layer_norm_epsilon", "layer_norm_eps"}},
          .tensors = {{"token_embd", "bert.embeddings.word_embeddings"},
                      {"token_types", "bert.embeddings.token_type_embeddings"},
                      {"position_embd", "bert.embeddings.position_embeddings"},
                      {"token_embd_norm", "bert.embeddings.LayerNorm"},
                      {"blk.#.attn_q", "bert.encoder.layer.#.attention.self.query"},
                      {"blk.#.attn_k", "bert.encoder.layer.#.attention.self.key"},
                      {"blk.#.attn_v", "bert.encoder.layer.#.attention.self.value"},
                      {"blk.#.attn_output", "bert.encoder.layer.#.attention.output.dense"},
                      {"blk.#.attn_output_norm", "bert.encoder.layer.#.attention.output.LayerNorm"},
                      {"blk.#.ffn_up", "bert.encoder.layer.#.intermediate.dense"},
                      {"blk.#.ffn_down", "bert.encoder.layer.#.output.dense"},
                      {"blk.#.layer_output_norm", "bert.encoder.layer.#.output.LayerNorm"},
                      {"cls", "bert.pooler.dense"},
                      {"cls.output", "classifier"}},
          .base_model_prefix = "bert.",
          .is_encoder = true};
}

}  // namespace samovar
