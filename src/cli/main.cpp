#include <exception>
#include <new>

#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/flags/device_flags.h"

int main(int argc, char** argv) {
  using namespace samovar;
  using namespace samovar::cli;
  try {
    Command root("samovar", "Runs open language models on your own hardware.", SAMOVAR_VERSION);
    declare_device_list(root);
    for (const auto add : {add_serve, add_chat, add_run, add_tokenize, add_info, add_bench}) add(root);
    Command eval = root.subcommand("eval", "Measure what a model or a cache type loses");
    for (const auto add : {add_eval_perplexity, add_eval_kl, add_eval_needle}) add(eval);
    for (const auto add : {add_calibrate, add_convert, add_pull, add_list, add_rm, add_cache}) add(root);
    root.run({argv + 1, argv + argc});
    return 0;
  } catch (const std::bad_alloc&) {
    log_line(LogLevel::error, "The system is out of memory. Use a smaller model or context.");
  } catch (const std::exception& error) {
    log_line(LogLevel::error, error.what());
  }
  return 1;
}
