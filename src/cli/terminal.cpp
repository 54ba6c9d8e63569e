#include "cli/terminal.h"

#include <histedit.h>
#include <langinfo.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <clocale>
#include <csignal>
#include <iostream>
#include <iterator>
#include <sstream>

#include "base/error.h"
#include "base/text_file.h"
#include "base/utf16.h"
#include "cli/output.h"

namespace samovar::cli {
namespace {

constexpr int kHistoryLines = 1000;

// Bracketed paste: while that mode is on, the terminal wraps pasted text in kPasteStart and kPasteEnd.
constexpr std::string_view kEnableBracketedPaste = "\x1b[?2004h";
constexpr std::string_view kDisableBracketedPaste = "\x1b[?2004l";
constexpr const char* kPasteStart = "\x1b[200~";
constexpr std::wstring_view kPasteEnd = L"\x1b[201~";

// Key bindings added to libedit's own: paste, Ctrl-R, Ctrl-W, Ctrl or Alt with an arrow, Delete, Home and End.
constexpr std::array<std::pair<const char*, const char*>, 10> kKeys{{{kPasteStart, "paste"},
                                                                     {"^R", "em-inc-search-prev"},
                                                                     {"^W", "ed-delete-prev-word"},
                                                                     {"\x1b[1;5D", "ed-prev-word"},
                                                                     {"\x1b[1;5C", "em-next-word"},
                                                                     {"\x1b[1;3D", "ed-prev-word"},
                                                                     {"\x1b[1;3C", "em-next-word"},
                                                                     {"\x1b[3~", "ed-delete-next-char"},
                                                                     {"\x1b[1~", "ed-move-to-beg"},
                                                                     {"\x1b[4~", "ed-move-to-end"}}};

std::atomic<bool> interrupt_seen = false;

// Without SA_RESTART, so that Ctrl-C also ends a read.
void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int) { interrupt_seen = true; };
  sigaction(SIGINT, &action, nullptr);
}

// Models use UTF-8, and in the C locale libedit would drop every character outside ASCII.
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
  for (size_t i = 0; i < text.size(); ++i) {
    // The editor has the terminal swap CR and LF, so a line end of two characters may come in either order.
    const std::wstring_view pair = std::wstring_view(text).substr(i, 2);
    if (pair == L"\r\n" || pair == L"\n\r") ++i;
    // The editor's buffer grows only one step for each insertion.
    el_winsertstr(editor, std::wstring(1, text[i] == L'\r' ? L'\n' : text[i]).c_str());
  }
  return CC_REFRESH;
}

}  // namespace

// Line editing with libedit. The terminal stays in editing mode during a reply, so that text typed or pasted meanwhile
// is not echoed, and is read intact afterwards.
class Terminal::Editor {
 public:
  explicit Editor(std::FILE* screen) : screen_(screen), editor_(el_init("samovar", stdin, screen, stderr), el_end) {
    if (!editor_ || !history_) fail("Cannot set up the terminal for editing.");
    history(history_.get(), &event_, H_SETSIZE, kHistoryLines);
    el_set(editor_.get(), EL_HIST, history, history_.get());
    el_set(editor_.get(), EL_EDITOR, "emacs");
    el_set(editor_.get(), EL_SIGNAL, 1);
    el_set(editor_.get(), EL_ADDFN, "paste", "Insert pasted text", insert_paste);
    for (const auto& [key, action] : kKeys) el_set(editor_.get(), EL_BIND, key, action, nullptr);
    el_source(editor_.get(), nullptr);
    enter_editing_mode();
  }
  ~Editor() { show(kDisableBracketedPaste); }

  void show(std::string_view text) const {
    std::fwrite(text.data(), 1, text.size(), screen_);
    std::fflush(screen_);
  }

  std::optional<std::string> read(bool continues) {
    using Prompt = const char* (*)(EditLine*);
    const Prompt first = [](EditLine*) { return "> "; };
    const Prompt further = [](EditLine*) { return ". "; };
    el_set(editor_.get(), EL_PROMPT, continues ? further : first);
    int count = 0;
    enter_editing_mode();
    const char* typed = el_gets(editor_.get(), &count);
    enter_editing_mode();
    if (typed == nullptr) return std::nullopt;
    std::string line(typed);
    if (line.ends_with('\n')) line.pop_back();
    if (!line.empty()) history(history_.get(), &event_, H_ENTER, line.c_str());
    return line;
  }

 private:
  // Sets the mode afresh each time, because a shell resets the terminal when the chat is suspended.
  void enter_editing_mode() const {
    el_set(editor_.get(), EL_PREP_TERM, 0);
    el_set(editor_.get(), EL_PREP_TERM, 1);
    show(kEnableBracketedPaste);
  }

  std::FILE* screen_;
  std::unique_ptr<History, void (*)(History*)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
  HistEvent event_{};
};

// Reads lines of UTF-8 or UTF-16, with any line ends. With UTF-8 it never reads past the current line, because the
// writing program may be waiting for the reply.
class Terminal::Pipe {
 public:
  std::optional<std::string> read() {
    if (source_ == nullptr) choose_source();
    if (last_ == '\r' && source_->peek() == '\n') source_->ignore();
    std::string line;
    while (source_->get(last_) && last_ != '\r' && last_ != '\n') line += last_;
    if (!*source_ && line.empty()) return std::nullopt;
    return std::string(without_byte_order_mark(line));
  }

 private:
  void choose_source() {
    source_ = &std::cin;
    const int first = std::cin.peek();
    if (first != 0xFE && first != 0xFF) return;  // UTF-8 has neither byte
    decoded_.str(utf16_to_utf8_if_marked({std::istreambuf_iterator<char>(std::cin), {}}, "Standard input"));
    source_ = &decoded_;
  }

  std::istream* source_ = nullptr;
  std::istringstream decoded_;
  char last_ = '\0';
};

Terminal::Terminal() {
  std::FILE* screen = output_is_terminal() ? stdout : stderr;
  if (isatty(STDIN_FILENO) == 0 || isatty(fileno(screen)) == 0) {
    pipe_ = std::make_unique<Pipe>();
    return;
  }
  use_utf8();
  catch_interrupts();
  editor_ = std::make_unique<Editor>(screen);
}

Terminal::~Terminal() = default;

void Terminal::show_hint(std::string_view text) const {
  if (editor_) editor_->show(text);
}

bool Terminal::interrupted() { return interrupt_seen; }

std::optional<std::string> Terminal::read_line(bool continues) {
  return editor_ ? editor_->read(continues) : pipe_->read();
}

std::optional<std::string> Terminal::read_message() {
  std::string message;
  for (;;) {
    interrupt_seen = false;
    const std::optional<std::string> line = read_line(!message.empty());
    if (interrupted()) {
      show_hint("\n(Ctrl-D or /exit leaves the chat.)\n");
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
