// A model with the server's defaults. It turns orders into jobs, on the threads of the clients that sent them.
#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "runtime/model.h"
#include "runtime/request_error.h"
#include "service/job.h"
#include "service/requests.h"
#include "service/tenant_semaphore.h"

namespace samovar {

// The bytes that the token stands for. The tokenizer may have added a BOS or a space that the text does not have.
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
  bool continues_assistant = true;  // whether a last message from the assistant goes on
  bool shows_control_tokens = false;
  bool infills_suffix_first = false;
  int64_t embedding_norm = 2;  // as a request's embd_normalize
};

// Where the service departs from what was asked. The adapter must tell its caller.
struct Adjustments {
  std::vector<std::string_view> kept;  // from earlier turns: any of "date", "tools", "reasoning" and "variables"
  size_t dropped_messages = 0;
  std::set<std::string> loosened_keywords;  // of schemas, which the grammar does not enforce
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

  // Both have the defaults, and no input yet.
  GenerationRequest new_request() const;
  Chat new_chat() const;

  // The tokens that stand before the text of a chat's first message, which the system prompt is among.
  std::vector<TokenId> opening_of(Chat chat) const;

  const ChatRenderer& renderer() const { return renderer_; }

  // The same as the renderer's, but its errors have a reason that can be logged.
  ChatPrompt render(const Chat& chat) const;

  bool shows_names() const { return shows_names_; }  // of the people in a chat

  // The longest prompt that leaves the order's reply some room, for a client that asks to be cut.
  size_t room_for_prompt(const GenerationRequest& request) const;

  // Throws for an order that cannot be served.
  PreparedJob prepare(const GenerationRequest& request) const;

  // For `count` of the order's inputs, from `first` on.
  std::shared_ptr<Job> prepare(const EmbeddingRequest& request, size_t first, size_t count) const;

  // The tokens with which the conversation's next prompt will most likely begin. Empty if that cannot be told.
  std::vector<TokenId> foresee_next_turn(const Chat& chat, Message reply) const;

 private:
  Generation::Setup setup_for(const GenerationRequest& request, std::vector<TokenId> prompt, size_t choice) const;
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
  mutable TenantSemaphore grammar_work_;
  mutable std::once_flag trie_made_;
  mutable std::optional<TokenTrie> trie_;
};

}  // namespace samovar
