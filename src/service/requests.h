// Requests to the service. They are independent of any API dialect: each adapter translates its input into these.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/request.h"
#include "service/chat_renderer.h"
#include "service/line_limits.h"
#include "service/text_prompt.h"
#include "service/token_limits.h"
#include "text/reply/reply_grammar.h"

namespace samovar {

struct GenerationRequest {
  bool may_have_grammar() const { return format || !callable_tools.empty(); }

  std::variant<Chat, std::vector<TextPrompt>> input;
  Request params;      // the engine's request, without the prompt and the callbacks
  size_t choices = 1;  // completions for each prompt (`n` in the API)
  std::vector<std::string> stop_texts;
  std::optional<AnswerFormat> format;
  std::optional<size_t> top_logprobs;  // if set, tokens get logprobs, and this many top alternatives each
  bool scores_prompt = false;
  bool pre_encodes = true;
  size_t slot = 0;  // the llama-server slot from which the request's tokens can be saved afterwards

  std::vector<Tool> callable_tools;  // a chat's tools that are listed or loaded, and not withdrawn
  PromptCut prompt_cut;
  std::optional<size_t> history_limit;  // in tokens; a longer chat loses its oldest messages

  std::shared_ptr<const TokenLimits> token_limits;  // may be null
  LineLimits line_limits;
  std::string budget_message;  // is appended to reasoning that has spent its budget
  bool keeps_stop_text = false;
  bool hides_reasoning = false;
  bool shows_control_tokens = false;
  std::vector<TokenId> shown_tokens;  // control tokens that stay in the text in any case
};

// One text to embed, or one pair of texts to rerank.
struct PoolingInput {
  std::vector<TokenId> tokens;
  size_t second_segment = SIZE_MAX;  // where the second text of a pair begins
};

struct EmbeddingRequest {
  std::vector<PoolingInput> inputs;  // each must have passed Model::check()
  Request params;                    // gives the cache's owner, and whether the cache is reused
};

}  // namespace samovar
