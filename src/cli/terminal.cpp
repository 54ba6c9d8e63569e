#include "cli/terminal.h"

#include <histedit.h>
#include <langinfo.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <clocale>
#include <csignal>
#include <iostream>

#include "base/error.h"
#include "base/text_file.h"
#include "cli/output.h"

namespace samovar::cli {
namespace {

constexpr int kHistoryLines = 1000;

// Between the first two, a terminal marks pasted text with the last two.
constexpr std::string_view kMarkPastes = "\x1b[?2004h";
constexpr std::string_view kStopMarkingPastes = "\x1b[?2004l";
constexpr const char* kPasteStart = "\x1b[200~";
constexpr std::wstring_view kPasteEnd = L"\x1b[201~";

std::atomic<bool> interrupt_seen = false;

// Without SA_RESTART, so that Ctrl-C also ends a read.
void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int) { interrupt_seen = true; };
  sigaction(SIGINT, &action, nullptr);
}

// Models speak UTF-8, and in the C locale the editor would drop every letter outside ASCII.
void use_utf8() {
  for (const char* locale : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, locale) != nullptr && std::string_view(nl_langinfo(CODESET)) == "UTF-8") return;
  }
}

unsigned char insert_paste(EditLine* editor, int /*key*/) {
  std::wstring text;
  for (wchar_t character = 0; !text.ends_with(kPasteEnd); text += character) {
    if (el_wgetc(editor, &character) != 1) return CC_ERROR;
  }
  text.resize(text.size() - kPasteEnd.size());
  std::ranges::replace(text, L'\r', L'\n');
  // The editor's buffer grows only one step for each insertion.
  for (const wchar_t character : text) el_winsertstr(editor, std::wstring(1, character).c_str());
  return CC_REFRESH;
}

}  // namespace

class Terminal::Editor {
 public:
  Editor() {
    if (!editor_ || !history_) fail("Cannot set up the terminal for editing.");
    history(history_.get(), &event_, H_SETSIZE, kHistoryLines);
    el_set(editor_.get(), EL_HIST, history, history_.get());
    el_set(editor_.get(), EL_EDITOR, "emacs");
    el_set(editor_.get(), EL_SIGNAL, 1);
    el_set(editor_.get(), EL_ADDFN, "paste", "Insert pasted text", insert_paste);
    el_set(editor_.get(), EL_BIND, kPasteStart, "paste", nullptr);
    el_set(editor_.get(), EL_BIND, "^R", "em-inc-search-prev", nullptr);
    el_set(editor_.get(), EL_BIND, "^W", "ed-delete-prev-word", nullptr);
    el_source(editor_.get(), nullptr);
  }

  std::optional<std::string> read(bool continues) {
    using Prompt = const char* (*)(EditLine*);
    const Prompt first = [](EditLine*) { return "> "; };
    const Prompt further = [](EditLine*) { return ". "; };
    el_set(editor_.get(), EL_PROMPT, continues ? further : first);
    int count = 0;
    print(kMarkPastes);
    const char* typed = el_gets(editor_.get(), &count);
    print(kStopMarkingPastes);
    if (typed == nullptr) return std::nullopt;
    std::string line(typed);
    if (line.ends_with('\n')) line.pop_back();
    if (!line.empty()) history(history_.get(), &event_, H_ENTER, line.c_str());
    return line;
  }

 private:
  std::unique_ptr<History, void (*)(History*)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{el_init("samovar", stdin, stdout, stderr), el_end};
  HistEvent event_{};
};

Terminal::Terminal() {
  if (isatty(STDIN_FILENO) == 0 || !output_is_terminal()) return;
  use_utf8();
  catch_interrupts();
  editor_ = std::make_unique<Editor>();
}

Terminal::~Terminal() = default;

bool Terminal::interrupted() { return interrupt_seen; }

std::optional<std::string> Terminal::read_line(bool continues) {
  if (editor_) return editor_->read(continues);
  std::string line;
  if (!std::getline(std::cin, line)) return std::nullopt;
  if (line.ends_with('\r')) line.pop_back();
  return std::string(without_byte_order_mark(line));
}

std::optional<std::string> Terminal::read_message() {
  std::string message;
  for (;;) {
    interrupt_seen = false;
    const std::optional<std::string> line = read_line(!message.empty());
    if (interrupted()) {
      print("\n(Ctrl-D or /exit leaves the chat.)\n");
      message.clear();
      continue;
    }
    if (!line) return message.empty() ? std::nullopt : std::optional(message);
    message += *line;
    if (!message.ends_with('\\')) return message;
    message.back() = '\n';
  }
}

}  // namespace samovar::cli
