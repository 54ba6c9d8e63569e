// Fuzzes the dialects. The input is a byte that chooses the route, the request's body, a zero byte, and a script: the
// text that the model tries to generate. Each request runs to its reply's last event, with a fake engine.
#include "api/dialects.h"
#include "api/queries.h"
#include "base/log.h"
#include "formats/model_bytes.h"
#include "support/fuzzer.h"
#include "support/scratch_folder.h"

namespace samovar::test {
namespace {

constexpr std::array kParsers{parse_chat_completion, parse_completion,       parse_response,
                              parse_message,         parse_llama_completion, parse_infill};
constexpr std::array kQueries{tokenize, detokenize};
constexpr size_t kMaxChoicesAnswered = 3;

// A Llama whose tokens are the 256 bytes and a few control tokens.
std::string model_file() {
  const std::vector<std::string> controls{"<s>", "</s>", "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"};
  const uint64_t count = 256 + controls.size();
  std::string tokens = raw(kList, kText, count);
  std::string types = raw(kList, kU32, count);
  const std::string scores = raw(kList, kF32, count) + std::string(count * sizeof(float), '\0');
  for (size_t i = 0; i < count; ++i) {
    tokens += counted(i < 256 ? fmt::format("<0x{:02X}>", i) : controls[i - 256]);
    types += raw(i < 256 ? 6 : 3);
  }
  const auto text = [](const char* key, const char* value) { return counted(key) + raw(kText) + counted(value); };
  const auto number = [](const char* key, uint32_t value) { return counted(key) + raw(kU32, value); };
  GgufFile file{.values = {text("general.architecture", "llama"), number("llama.block_count", 1),
                           number("llama.context_length", 2048), number("llama.embedding_length", 32),
                           number("llama.feed_forward_length", 32), number("llama.attention.head_count", 1),
                           counted("llama.attention.layer_norm_rms_epsilon") + raw(kF32, 1e-5F),
                           text("tokenizer.ggml.model", "llama"), counted("tokenizer.ggml.tokens") + tokens,
                           counted("tokenizer.ggml.scores") + scores, counted("tokenizer.ggml.token_type") + types,
                           number("tokenizer.ggml.bos_token_id", 256), number("tokenizer.ggml.eos_token_id", 257),
                           text("tokenizer.chat_template",
                                "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
                                "{% if add_generation_prompt %}<s>assistant\n{% endif %}")}};
  const auto add = [&](const std::string& name, const std::vector<uint64_t>& shape) {
    file.tensors.push_back(gguf_tensor(name + ".weight", shape, kTensorF32, file.data.size()));
    file.data.append(sizeof(float) * shape[0] * (shape.size() == 1 ? 1 : shape[1]), '\0');
  };
  add("token_embd", {32, count});
  for (const char* name : {"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"}) add(name, {32});
  for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"})
    add(fmt::format("blk.0.{}", name), {32, 32});
  return file.bytes();
}

const ServedModel& served() {
  set_log_level(LogLevel::error);
  static const ScratchFolder kFolder;
  static const Model kModel(kFolder.write("model.gguf", model_file()), {});
  static const ServedModel kServed(kModel, ChatTemplate::load(kModel.checkpoint()), {"model", kModel.make_request({})});
  return kServed;
}

// The fake engine. It calls the request's callbacks as the real one does, and always favours the script's next byte.
Outcome answer(const Request& request, std::string_view script) {
  const size_t size = request.prompt.size();
  Outcome outcome{.ending = Ending::max_tokens, .prompt_tokens = size, .computed_prompt_tokens = size};
  Sampler sampler(request.sampling, request.prompt, request.choice);
  std::vector<float> logits(served().tokenizer().size());
  request.on_prompt_progress({size, size});
  for (size_t slot = request.logits_from; slot < size - 1; ++slot) request.on_logits(slot, logits);
  for (size_t& count = outcome.generated_tokens; count < std::min(request.max_tokens, script.size() + 1);) {
    std::ranges::fill(logits, 0);
    logits[count < script.size() ? static_cast<uint8_t>(script[count]) : index_of(*served().tokenizer().eos())] = 50;
    if (request.on_logits) request.on_logits(size - 1 + count, logits);
    ++count;
    const TokenMask* allowed = request.allowed_tokens ? request.allowed_tokens() : nullptr;
    const std::optional<TokenId> token = sampler.sample_among(logits, allowed);
    const bool is_taken = token && std::ranges::count(request.stop_tokens, *token) == 0 && request.on_token(*token);
    if (is_taken && (!request.prepare_mask || request.prepare_mask())) continue;
    outcome.ending = token ? Ending::stopped : Ending::no_token_allowed;
    break;
  }
  return outcome;
}

void serve(const ParsedRequest& parsed, std::string_view script) {
  auto [job, reply, adjustments] = served().prepare(parsed.request);
  if (reply.choices.size() > kMaxChoicesAnswered) return;
  ReplyWriter& writer = *parsed.writer;
  if (writer.streams()) writer.begin(reply);
  if (writer.streams()) writer.heartbeat(reply);
  for (const std::unique_ptr<Task>& task : job->take_tasks()) task->end(answer(task->take_request(), script));
  while (job->wakeup().is_set()) {
    for (const Delta& delta : job->take_deltas()) {
      reply.add(delta);
      writer.add(delta, reply);
    }
  }
  ensure(reply.is_finished(), "every choice ends");
  const Json whole = writer.end(reply);
  std::string response;
  if (!writer.streams()) writer.write(whole, [&](std::string_view piece) { response += piece; });
  ensure(writer.streams() || Json::accept(response), "a response is JSON");
  if (const Chat* chat = std::get_if<Chat>(&parsed.request.input))
    served().predict_next_prompt(*chat, reply.choices.front().message);
}

}  // namespace

std::vector<std::string> fuzz_seeds() {
  const std::string schema = R"({"type":"object","properties":{"a":{"enum":[1,"b"]}},"required":["a"]})";
  const std::string call = R"(<think>Hm</think>So<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>)";
  const std::string chat = R"({"stream":true,"n":2,"logprobs":true,"top_logprobs":1,"stop":["z"],"messages":[)"
                           R"({"role":"system","content":"S"},{"role":"user","content":[{"type":"text","text":"U"}]},)"
                           R"({"role":"assistant","tool_calls":[{"id":"1","function":{"name":"f","arguments":"{"}}]},)"
                           R"({"role":"tool","tool_call_id":"1","content":"R"}],"tool_choice":"auto",)"
                           R"("tools":[{"type":"function","function":{"name":"f","parameters":)" +
                           schema + "}}]}";
  const std::string message =
      R"({"stream":true,"system":"S","thinking":{"type":"enabled","budget_tokens":1},"messages":[)"
      R"({"role":"user","content":"U"},{"role":"assistant","content":[{"type":"thinking","thinking":"T"},)"
      R"({"type":"tool_use","id":"1","name":"f","input":{}}]},{"role":"user","content":[{"type":"tool_result",)"
      R"("tool_use_id":"1","content":[{"type":"image"}]}]}],"tools":[{"name":"f","input_schema":{}}]})";
  const std::vector<std::pair<char, std::string>> requests{
      {0, chat},
      {0, R"({"messages":[{"role":"user","content":"U"}],"response_format":{"type":"json_schema","schema":)" + schema +
              "}}"},
      {1, R"({"prompt":[[1,2],"é"],"echo":true,"logprobs":1,"max_tokens":3,"logit_bias":{"3":-1},"regex":"a+"})"},
      {2, R"({"stream":true,"instructions":"S","input":[{"role":"user","content":"U"},{"type":"reasoning"},)"
          R"({"type":"custom_tool_call","call_id":"1","name":"f","input":"I"},{"type":"custom_tool_call_output",)"
          R"("call_id":"1","output":"R"}],"tools":[{"type":"custom","name":"f"},)"
          R"({"type":"namespace","name":"n","tools":[{"type":"function","name":"g"}]}]})"},
      {3, message},
      {4, R"({"prompt":[1,"a"],"n_predict":9,"n_probs":1,"dry_multiplier":1,"xtc_probability":0.5,"typical_p":0.5,)"
          R"("grammar":"root ::= [^z]+","response_fields":["timings/prompt_n"],"stream":true,"return_progress":true})"},
      {5, R"({"input_prefix":"a","input_suffix":"b","input_extra":[{"filename":"f","text":"c"}],"n_predict":2})"},
      {6, R"({"content":"é<s>","with_pieces":true})"},
      {7, R"({"tokens":[1,200]})"}};
  std::vector<std::string> seeds;
  seeds.reserve(requests.size());
  for (const auto& [route, body] : requests) seeds.push_back(fmt::format("{}{}{}{}", route, body, '\0', call));
  return seeds;
}

std::vector<std::string> fuzz_words() {
  return words_in(
      R"(null true false -1 0 1e99 18446744073709551615 [] {} "" \ud83d "developer" "required" "none" "any" )"
      R"("strict":true, "seed":-1, "top_k":0, "temperature":0, "repeat_last_n":-1, "ignore_eos":true, "n_keep":1, )"
      R"("suffix":"a", "cache_salt":"a", "max_tokens":0, "parallel_tool_calls":false, "reasoning_effort":"none", )"
      R"("reasoning_format":"none", "chat_template_kwargs":{"messages":1}, "json_schema":{}, "logit_bias":[[1,false]], )"
      R"("tool_choice":{"type":"tool","name":"f"}, "tool_choice":{"type":"function","name":"f"}, "stream":true, )"
      R"("stream_options":{"include_usage":true}, "dry_sequence_breakers":[""], "text":{"format":{"type":"json_object"}}, )"
      R"({"role":"assistant","content":"{"} "document" "search_result" "source":{"type":"content"}, "function_call")");
}

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const size_t route = static_cast<uint8_t>(input.front()) % (kParsers.size() + kQueries.size());
  input.remove_prefix(1);
  const Json json = parse_json(take_field(input), "The body");
  const Fields body(json, "");
  if (route < kParsers.size()) {
    const ParsedRequest parsed = kParsers[route](body, served());
    body.note_unknown_fields();
    return serve(parsed, input);
  }
  kQueries[route - kParsers.size()](body, served()).write([](std::string_view /*piece*/) {});
}

}  // namespace samovar::test
