#include "api/refused_media.h"

#include "api/picture_parts.h"
#include "base/error.h"
#include "base/sha256.h"

namespace samovar {

void RefusedMedia::check(TenantId tenant, const NewMedia& media, const Model& model) {
  if (media.parts.empty()) return;
  Hasher hasher = Hasher::sha256();
  for (const Media& part : media.parts) hasher.add(part.digest);
  const std::string digest = hasher.hex_digest();

  const std::lock_guard lock(mutex_);
  const std::optional<std::string> refused_size = text_sizes_.find(tenant, digest);
  if (refused_size && media.text_size > std::stoull(*refused_size)) return;
  text_sizes_.put(tenant, digest, std::to_string(media.text_size));
  const Media& last = media.parts.back();
  if (model.vision() != nullptr) {
    fail("'{}' is of type {}, but this model does not support audio, video or document input. Send text and pictures.",
         last.place, last.type);
  }
  fail("'{}' is of type {}, but this model does not support image, audio or document input. {}", last.place, last.type,
       is_picture_type(last.type) ? model.why_no_vision() : "Send text only.");
}

}  // namespace samovar
