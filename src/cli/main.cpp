// The program's entry point: declares the subcommands, runs the chosen one, and turns any error into one log line.
#include <fcntl.h>
#include <unistd.h>

#include <exception>
#include <new>

#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/flags/device_flags.h"

namespace {

// If a standard stream is closed, the next file to be opened would take its descriptor: a chat would read the model as
// its messages, or write its replies into the audit log. A read-only /dev/null reads as empty, and fails every write.
void reserve_standard_descriptors() {
  int descriptor = open("/dev/null", O_RDONLY);
  while (descriptor >= 0 && descriptor <= STDERR_FILENO) descriptor = open("/dev/null", O_RDONLY);
  if (descriptor >= 0) close(descriptor);
}

}  // namespace

int main(int argc, char** argv) {
  reserve_standard_descriptors();
  using namespace samovar;
  using namespace samovar::cli;
  try {
    Command root("samovar", "Runs open language models on your own hardware.", SAMOVAR_VERSION);
    declare_device_list(root);
    for (const auto add : {add_serve, add_chat, add_run, add_tokenize, add_info, add_bench, add_check}) add(root);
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
