// Serves the web page from inside the program. Its files hold nothing private, so they need neither a key nor a model.
#pragma once

#include "server/http/exchange.h"

namespace samovar::server {

// Answers a GET or a HEAD of "/" or of one of the page's files. Returns false, and does nothing, for any other request.
bool answer_with_page(Exchange& exchange);

}  // namespace samovar::server
