// Which model a request is for.
#pragma once

#include <string>

#include "server/routes.h"

namespace samovar::server {

// Of the model that Call::acquire_model would give. It loads nothing, and throws the same refusals of the name.
std::string name_of_chosen_model(const Call& call, const Fields* body = nullptr);

}  // namespace samovar::server
