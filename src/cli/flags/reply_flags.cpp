#include "cli/flags/reply_flags.h"

#include "base/log.h"
#include "base/text_file.h"

namespace samovar::cli {

void declare_reasoning(Command& command, ModelDefaults& defaults) {
  command.option("--chat-template-kwargs", "JSON", "Further variables for the template", [&](const std::string& value) {
    const Json variables = parse_json(value, "--chat-template-kwargs");
    if (!variables.is_object()) throw Expected("a JSON object");
    defaults.template_variables.update(variables);
  });
  command.flag("--reasoning-preserve", "Keep the reasoning of earlier turns in the prompt, where the template can",
               [&] { defaults.template_variables["preserve_reasoning"] = true; });
  command.flag("--no-reasoning-preserve", "Drop earlier turns' reasoning (default: as the template does)",
               [&] { defaults.template_variables["preserve_reasoning"] = false; });
  command.option(
      "--reasoning-format", "NAME", "auto or deepseek: reasoning has its own field; none: it stays in the text",
      [&](const std::string& value) {
        defaults.reasoning.is_inline = read_choice(value, {"none", "auto", "deepseek", "deepseek-legacy"}) == 0;
        if (value == "deepseek-legacy")
          log_warning("deepseek-legacy is read as deepseek: reasoning is only in its own field.");
      });
  command.option("-rea,--reasoning", "on|off|auto", "Whether the model reasons, unless a request says",
                 [&](const std::string& value) {
                   defaults.reasoning.enabled = value == "auto" ? std::nullopt : std::optional(read_switch(value));
                 });
  command.option("--reasoning-effort", "LEVEL", "The reasoning effort for requests that name none",
                 [&](const std::string& value) {
                   read_choice(value, {"default", "none", "minimal", "low", "medium", "high", "xhigh", "max"});
                   defaults.reasoning.effort = value == "default" ? "" : value;
                 });
  command.option("--reasoning-budget", "N", "The most tokens of reasoning (-1: no limit)",
                 into_integer(defaults.reasoning.budget, -1));
  command.option("--reasoning-budget-message", "TEXT", "What ends reasoning that has used up its budget",
                 into_text(defaults.reasoning_budget_message));
}

void declare_output_format(Command& command, ModelDefaults& defaults) {
  const auto set_format = [&defaults](AnswerFormat::Kind kind, Json source) {
    defaults.format = {kind, std::move(source)};
    answer_grammar(*defaults.format);  // compiled here so that a faulty grammar fails at start-up
  };
  const auto set_grammar = [=](const std::string& text) { set_format(AnswerFormat::Kind::gbnf, text); };
  const auto set_schema = [=](const std::string& text) {
    set_format(AnswerFormat::Kind::json_schema, parse_json(text, "The JSON schema"));
  };
  command.option("--grammar", "GBNF", "A grammar that replies follow", set_grammar);
  command.option("--grammar-file", "FILE", "The same from a file",
                 [=](const std::string& path) { set_grammar(read_text_file(path)); });
  command.option("-j,--json-schema", "JSON", "A JSON schema that replies follow", set_schema);
  command.option("-jf,--json-schema-file", "FILE", "The same from a file",
                 [=](const std::string& path) { set_schema(read_text_file(path)); });
  command.alternatives("--grammar,--grammar-file,--json-schema,--json-schema-file");
  command.option("-r,--reverse-prompt", "TEXT", "A text at which replies stop; repeat it for several",
                 [&](const std::string& value) {
                   if (value.empty()) throw Expected("a text");
                   defaults.stop_texts.push_back(unescape(value));
                 });
  command.flag("-sp,--special", "Show control tokens in replies", defaults.shows_control_tokens);
}

}  // namespace samovar::cli
