// The subcommands. add_X declares the command X and its flags, and is defined in X.cpp.
#pragma once

#include "cli/args/command.h"

namespace samovar::cli {

void add_serve(Command& parent);
void add_chat(Command& parent);
void add_run(Command& parent);
void add_tokenize(Command& parent);
void add_info(Command& parent);
void add_bench(Command& parent);
void add_check(Command& parent);
void add_eval_perplexity(Command& parent);
void add_eval_kl(Command& parent);
void add_eval_needle(Command& parent);
void add_calibrate(Command& parent);
void add_convert(Command& parent);
void add_pull(Command& parent);
void add_list(Command& parent);
void add_rm(Command& parent);
void add_cache(Command& parent);

}  // namespace samovar::cli
