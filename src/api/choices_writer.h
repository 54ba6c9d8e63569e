// The base of the writers for OpenAI's chat and text completions. It writes the envelope that both share: a list of
// choices, and usage at the end. A subclass supplies the fields inside each choice.
#pragma once

#include "api/dialects.h"

namespace samovar {

class ChoicesWriter : public ReplyWriter {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view object;
    std::string_view chunk_object;
  };

  ChoicesWriter(const Fields& body, const ServedModel& model, const Names& names);

  void add(const Delta& delta, const Reply& reply) final;
  Json end(const Reply& reply) final;

 protected:
  // Both return a choice's fields other than its index and finish reason: the first for one chunk of a stream, the
  // second for a whole response. chunk_fields() returns null if the delta has nothing to send, unless `is_needed`.
  virtual Json chunk_fields(const Delta& delta, const Reply& reply, bool is_needed) = 0;
  virtual Json complete_fields(size_t index, const Reply& reply) = 0;

  Json chunk(size_t index, const Json& fields, const std::optional<Finish>& finish = {}) const;

  const ServedModel& model_;

 private:
  Json envelope(Json choices) const;

  Names names_;
  std::string id_;
  bool streams_usage_ = false;
  bool repeats_usage_ = false;  // sends usage in every chunk
};

}  // namespace samovar
