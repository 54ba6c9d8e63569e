// The frame that OpenAI's chat and text completions share: a list of choices, and usage at the end.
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
  // A choice's fields besides its index and finish reason. The first gives null if there is no news.
  virtual Json news_in(const Delta& delta, const Reply& reply, bool is_needed) = 0;
  virtual Json whole(size_t index, const Reply& reply) = 0;

  Json chunk(size_t index, const Json& fields, const std::optional<Finish>& finish = {}) const;

  const ServedModel& model_;

 private:
  Json frame(Json choices) const;

  Names names_;
  std::string id_;
  bool streams_usage_ = false;
  bool repeats_usage_ = false;  // in every chunk
};

}  // namespace samovar
