/* Asks a model one question, and prints the answer as it comes. Ctrl-C stops it.
 *
 *   chat model.gguf "What is a samovar?" */
#include <samovar.h>
#include <signal.h>
#include <stdio.h>

static samovar_cancellation* cancellation;

static void interrupt(int number) {
  (void)number;
  samovar_cancel(cancellation);
}

static int print(void* file, const char* text, size_t count) {
  return fwrite(text, 1, count, file) < count || fflush(file) != 0;
}

static samovar_status answer(samovar_model* model, const char* question) {
  samovar_sampling sampling = {.size = sizeof sampling};
  samovar_status status = samovar_get_sampling(model, &sampling);
  if (status != SAMOVAR_OK) return status;
  sampling.temperature = 0;

  const samovar_message messages[] = {{"system", "Be brief."}, {"user", question}};
  const samovar_reply_options options = {.size = sizeof options,
                                         .on_text = print,
                                         .user_data = stdout,
                                         .max_tokens = 200,
                                         .sampling = &sampling,
                                         .cancellation = cancellation};
  samovar_outcome outcome = {.size = sizeof outcome};
  signal(SIGINT, interrupt);
  status = samovar_chat(model, messages, 2, &options, &outcome);
  signal(SIGINT, SIG_DFL);
  if (status != SAMOVAR_OK) return status;

  putchar('\n');
  if (outcome.ending != SAMOVAR_ENDED_BY_MODEL) fputs("The answer was cut short.\n", stderr);
  return SAMOVAR_OK;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "Usage: %s MODEL QUESTION\n", argv[0]);
    return 2;
  }
  samovar_model* model = NULL;
  samovar_status status = samovar_new_cancellation(&cancellation);
  if (status == SAMOVAR_OK) status = samovar_load(argv[1], NULL, &model);
  if (status == SAMOVAR_OK) status = answer(model, argv[2]);
  if (status != SAMOVAR_OK) fprintf(stderr, "%s\n", samovar_last_error());
  samovar_free(model);
  samovar_free_cancellation(cancellation);
  return status == SAMOVAR_OK ? 0 : 1;
}
