// The alphabet model behind the C API, and replies collected from its callbacks.
#pragma once

#include <gmock/gmock.h>
#include <samovar.h>

#include <functional>
#include <string>
#include <vector>

#include "library/alphabet_model.h"
#include "support/scratch_folder.h"

namespace samovar::test {

struct CollectedReply {
  samovar_status status = SAMOVAR_FAILED;
  samovar_outcome outcome{.size = sizeof(samovar_outcome)};
  std::string text;
  std::string reasoning;
  std::vector<std::string> pieces;
  std::function<bool(const std::string& text)> should_continue;

  samovar_reply_options with_callbacks(samovar_reply_options options) {
    options.size = sizeof options;
    options.user_data = this;
    options.on_text = [](void* data, const char* piece, size_t count) {
      auto& reply = *static_cast<CollectedReply*>(data);
      reply.pieces.emplace_back(piece);
      reply.text.append(piece, count);
      return reply.should_continue && !reply.should_continue(reply.text) ? 1 : 0;
    };
    options.on_reasoning = [](void* data, const char* piece, size_t count) {
      static_cast<CollectedReply*>(data)->reasoning.append(piece, count);
      return 0;
    };
    return options;
  }
};

class Library : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(load({.context = 256}), SAMOVAR_OK) << samovar_last_error(); }
  void TearDown() override { samovar_free(model); }

  samovar_status load(samovar_model_options options) {
    samovar_free(model);
    options.size = sizeof options;
    if (options.threads == 0) options.threads = 1;
    return samovar_load(path.c_str(), &options, &model);
  }

  CollectedReply complete(const char* prompt, samovar_reply_options options = {},
                          std::function<bool(const std::string& text)> should_continue = {}) {
    CollectedReply reply{.should_continue = std::move(should_continue)};
    options = reply.with_callbacks(options);
    reply.status = samovar_complete(model, prompt, &options, &reply.outcome);
    return reply;
  }

  CollectedReply chat(const std::vector<samovar_message>& messages, samovar_reply_options options = {}) {
    CollectedReply reply;
    options = reply.with_callbacks(options);
    reply.status = samovar_chat(model, messages.data(), messages.size(), &options, &reply.outcome);
    return reply;
  }

  ScratchFolder folder;
  std::string path = folder.write("alphabet.gguf", alphabet_model());
  samovar_model* model = nullptr;
};

inline testing::AssertionResult failed(samovar_status status, samovar_status expected, const std::string& cause) {
  const std::string error = samovar_last_error();
  if (status == expected && error.find(cause) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << status << ", and: " << error;
}

inline testing::AssertionResult refused(samovar_status status, const std::string& cause) {
  return failed(status, SAMOVAR_BAD_ARGUMENT, cause);
}

}  // namespace samovar::test
