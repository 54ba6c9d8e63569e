#include "api/builtin_tools.h"

#include <string>

namespace samovar {
namespace {

struct BuiltinTool {
  std::string_view type;
  std::string_view description;
  std::string_view parameters;
};

constexpr BuiltinTool kBuiltinTools[] = {
    // Anthropic's
    {"bash", "Runs a command in a bash shell that keeps its state between calls.",
     R"({"type": "object", "properties": {
         "command": {"type": "string", "description": "The command line"},
         "restart": {"type": "boolean", "description": "Start a new shell, in place of a command"}}})"},
    {"text_editor", "Shows, creates and edits text files. view also lists a folder.",
     R"({"type": "object", "required": ["command", "path"], "properties": {
         "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert"]},
         "path": {"type": "string"},
         "view_range": {"type": "array", "items": {"type": "integer"}, "description": "For view: first and last line"},
         "file_text": {"type": "string", "description": "For create: the whole file"},
         "old_str": {"type": "string", "description": "For str_replace: text that occurs exactly once"},
         "new_str": {"type": "string", "description": "For str_replace: what takes its place"},
         "insert_line": {"type": "integer", "description": "For insert: the line after which to insert"},
         "insert_text": {"type": "string", "description": "For insert: the new lines"}}})"},
    {"memory", "Keeps notes between conversations, as files under /memories. View that folder before you start a task.",
     R"({"type": "object", "required": ["command"], "properties": {
         "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert", "delete", "rename"]},
         "path": {"type": "string", "description": "For all but rename"},
         "view_range": {"type": "array", "items": {"type": "integer"}, "description": "For view: first and last line"},
         "file_text": {"type": "string", "description": "For create: the whole file"},
         "old_str": {"type": "string", "description": "For str_replace: text that occurs exactly once"},
         "new_str": {"type": "string", "description": "For str_replace: what takes its place"},
         "insert_line": {"type": "integer", "description": "For insert: the line after which to insert"},
         "insert_text": {"type": "string", "description": "For insert: the new lines"},
         "old_path": {"type": "string", "description": "For rename"},
         "new_path": {"type": "string", "description": "For rename"}}})"},
    // OpenAI's
    {"shell", "Runs shell commands, one after another, and returns their output.",
     R"({"type": "object", "required": ["commands"], "properties": {
         "commands": {"type": "array", "items": {"type": "string"}},
         "timeout_ms": {"type": "integer"},
         "max_output_length": {"type": "integer"}}})"},
    {"local_shell", "Runs a program, and returns its output.",
     R"({"type": "object", "required": ["command"], "properties": {
         "command": {"type": "array", "items": {"type": "string"}, "description": "The program and its arguments"},
         "working_directory": {"type": "string"},
         "timeout_ms": {"type": "integer"}}})"},
    {"apply_patch",
     "Creates, updates or deletes one file. To create it, the diff is all its lines, each after a +. To update it, the "
     "diff has hunks that begin with a line @@, and whose lines begin with a space for context, - or +.",
     R"({"type": "object", "required": ["type", "path"], "properties": {
         "type": {"type": "string", "enum": ["create_file", "update_file", "delete_file"]},
         "path": {"type": "string"},
         "diff": {"type": "string"}}})"},
};

}  // namespace

std::optional<Tool> builtin_tool(std::string_view type) {
  const std::string_view undated = type.substr(0, type.find("_20"));
  for (const BuiltinTool& builtin : kBuiltinTools) {
    if (builtin.type != undated) continue;
    Tool tool{std::string(undated), std::string(builtin.description), Json::parse(builtin.parameters)};
    // Earlier versions of the editor take the text to insert in `new_str`, and have no `insert_text`.
    if (undated == "text_editor" && type < "text_editor_20250728") {
      Json& properties = tool.parameters["properties"];
      properties.erase("insert_text");
      properties["new_str"]["description"] = "For str_replace and insert: the new text";
    }
    return tool;
  }
  return {};
}

}  // namespace samovar
