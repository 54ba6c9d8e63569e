// A model with its chat template and the adapter's defaults. It turns requests into jobs, on the caller's thread, and
// needs no running engine. Any number of threads may use it at once.
#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "runtime/model.h"
#include "runtime/request_error.h"
#include "service/job.h"
#include "service/picture_check.h"
#include "service/requests.h"
#include "service/tenant_semaphore.h"

namespace samovar {

// How many bytes at the start of `text` the token covers. That may be fewer than its piece has, because the tokenizer
// may have added a BOS token or a leading space.
size_t size_at_start_of(std::string_view text, TokenId token, const Tokenizer& tokenizer);

struct ModelDefaults {
  std::string name;
  Request params;
  ReasoningOptions reasoning;
  Json template_variables = Json::object();
  bool pre_encodes = true;
  std::vector<std::string> stop_texts;
  std::optional<AnswerFormat> format;  // for requests that name none
  std::string reasoning_budget_message;
  bool continues_assistant = true;  // whether a last message from the assistant is continued
  bool shows_control_tokens = false;
  bool infills_suffix_first = false;
  int64_t embedding_norm = 2;  // as a request's embd_normalize
};

// Where the service has departed from the request. The adapter must tell its caller.
struct Adjustments {
  std::vector<std::string_view> kept;  // from earlier turns: any of "date", "tools", "reasoning" and "variables"
  size_t dropped_messages = 0;
  std::set<std::string> loosened_keywords;  // JSON Schema keywords that the grammar does not enforce
};

struct PreparedJob {
  std::shared_ptr<Job> job;
  Reply reply;  // still empty
  Adjustments adjustments;
};

class ServedModel {
 public:
  // The model must outlive this.
  ServedModel(const Model& model, ChatTemplate chat_template, ModelDefaults defaults);

  const Model& model() const { return model_; }
  const Tokenizer& tokenizer() const { return model_.tokenizer(); }
  const Prompter& prompter() const { return renderer_.prompter(); }
  const ModelDefaults& defaults() const { return defaults_; }

  // Each returns the defaults, with no input yet.
  GenerationRequest new_request() const;
  Chat new_chat() const;

  // The tokens that precede the text of the chat's first user message. They include the system prompt.
  std::vector<TokenId> opening_of(Chat chat) const;

  const ChatRenderer& renderer() const { return renderer_; }

  // ChatRenderer::render(), but an error has a reason that quotes no prompt, and so can be logged.
  ChatPrompt render(const Chat& chat) const;

  // Renders the chat, and tokenizes it with its pictures.
  TextPrompt encode(const Chat& chat) const;

  bool shows_names() const { return shows_names_; }  // whether the template prints Message::name for users

  // The longest prompt that leaves the reply some room. It is the limit for a request that asks for truncation.
  size_t room_for_prompt(const GenerationRequest& request) const;

  // Throws for a request that cannot be served.
  PreparedJob prepare(const GenerationRequest& request) const;

  // A job for `count` of the request's inputs, from `first` on.
  std::shared_ptr<Job> prepare(const EmbeddingRequest& request, size_t first, size_t count) const;

  // The tokens with which the conversation's next prompt will most likely begin, for pre-encoding. Empty if the
  // template refuses that conversation, or if it does not fit the context.
  TextPrompt predict_next_prompt(const Chat& chat, Message reply) const;

 private:
  Generation::Setup setup_for(const GenerationRequest& request, const TextPrompt& prompt, size_t choice) const;
  void prepare_chat(const GenerationRequest& request, PreparedJob& prepared) const;
  void prepare_texts(const GenerationRequest& request, PreparedJob& prepared) const;
  ReasoningBudget budget_of(const ReasoningOptions& reasoning, const std::string& message) const;
  const TokenTrie& trie() const;
  std::optional<TenantSemaphore::Permit> await_grammar_permit(const GenerationRequest& request) const;

  const Model& model_;
  ModelDefaults defaults_;
  ChatRenderer renderer_;
  bool shows_names_;
  std::vector<TokenId> markers_;  // the control tokens that are part of the reply's syntax
  mutable PictureCheck picture_check_;
  mutable TenantSemaphore grammar_work_;
  mutable std::once_flag trie_made_;
  mutable std::optional<TokenTrie> trie_;
};

}  // namespace samovar
