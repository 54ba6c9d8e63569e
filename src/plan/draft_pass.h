// Connects a prediction block to its model. A family describes the block once, as the draft pass, and what the model's
// pass must do for it follows from that description.
#pragma once

#include "plan/plan.h"

namespace samovar {

// Inserts two things before the model's output head: a WriteHidden of the head's input, and a copy of the draft pass's
// ops as far as they feed a KV write. In the copy, ReadHidden is a Delay of the head's input. So slot p of the block's
// cache pairs token p with hidden row p - 1, and depends on no later token, as prefix sharing requires.
void connect_draft_pass(Plan& plan);

}  // namespace samovar
