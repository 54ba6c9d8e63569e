/* libsamovar: runs open language models inside your program. Link with -lsamovar.
 *
 * Errors      A function that can fail returns a status, and samovar_last_error() says why. No exception leaves it.
 * Text        is UTF-8 and ends in a zero byte. Broken UTF-8 is refused.
 * Ownership   The library keeps no pointer of yours beyond the call, and gives you nothing to free but its two handles.
 * Threads     Any number of threads may use one model at once. Their requests run in one batch and share the cache,
 *             and each gets the result that it would get alone.
 * Stability   Programs that are built with this header run with every later libsamovar.so.1. A struct that begins with
 *             `size` may grow at its end: zero it, and set `size` to its sizeof. Treat a status that you do not know
 *             as a failure, and an ending that you do not know as an ordinary end of the reply. */
#ifndef SAMOVAR_H
#define SAMOVAR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* ---- Errors and the log ---- */

typedef int32_t samovar_status;
enum {
  SAMOVAR_OK = 0,
  SAMOVAR_FAILED = 1,           /* such as a damaged file, or a model that does not fit */
  SAMOVAR_BAD_ARGUMENT = 2,     /* nothing was done */
  SAMOVAR_TEXT_TOO_LONG = 3,    /* for the context; text is never cut off */
  SAMOVAR_BUFFER_TOO_SMALL = 4, /* nothing was written to it */
  SAMOVAR_OUT_OF_MEMORY = 5
};

/* Why this thread's latest failed call failed, or "" if none has. It lasts until the thread's next failure. */
const char* samovar_last_error(void);

/* The version of the library that is loaded, as in "0.1.0". */
const char* samovar_version(void);

enum { SAMOVAR_LOG_DEBUG = 0, SAMOVAR_LOG_INFO = 1, SAMOVAR_LOG_WARNING = 2, SAMOVAR_LOG_ERROR = 3 };

/* Sets the lowest level that is logged on standard error, for all models. The default is SAMOVAR_LOG_WARNING. */
samovar_status samovar_set_log_level(int32_t level);

/* ---- Models ---- */

typedef struct samovar_model samovar_model;

/* Zero and NULL choose the default, which each comment gives in brackets. */
typedef struct samovar_model_options {
  size_t size;
  size_t context;                 /* the most tokens of a prompt and its reply [the model's own, or what fits] */
  size_t threads;                 /* CPU threads [the physical cores that may be used] */
  size_t parallel;                /* the most requests that run at once, while others wait [16] */
  uint64_t memory;                /* the budget for the whole process, in bytes [what is free] */
  const char* quantize;           /* "q8_0" or "q4_0" quantizes float weights while loading [no quantization] */
  const char* key_type;           /* the type of the KV cache's keys, such as "q8_0" ["f16"] */
  const char* value_type;         /* the type of its values ["f16"] */
  const char* pooling;            /* "mean", "cls" or "last" makes any model embed [the model's own pooling, if any] */
  const char* chat_template_file; /* a Jinja template [the model's own] */
  const char* device;             /* such as "CUDA0", "Vulkan0,Vulkan1" or "none" [as few GPUs as will do] */
  size_t gpu_layers;              /* the most layers on GPUs [as many as fit] */
  size_t ignore_unknown;          /* 1 runs a model despite settings or tensors that samovar does not use [0] */
  const char* mmproj;             /* the file with which a GGUF model takes pictures [a folder's own tower] */
  size_t no_pictures;             /* 1 takes no pictures, and keeps no memory for a tower [0] */
  size_t picture_min_tokens;      /* the fewest tokens of a picture, if the model can vary them [the model's own] */
  size_t picture_max_tokens;      /* the most [the model's own] */
} samovar_model_options;

/* `path` is a GGUF file or a Hugging Face folder, which must not change until the model is freed. `options` may be
 * NULL. After a failure, `*model` is NULL. */
samovar_status samovar_load(const char* path, const samovar_model_options* options, samovar_model** model);

/* No call may be using the model. NULL is allowed. */
void samovar_free(samovar_model* model);

typedef struct samovar_model_info {
  size_t size;
  size_t context;
  size_t vocabulary_size;
  size_t embedding_size; /* 0 unless the model embeds */
  size_t takes_pictures; /* 1 or 0 */
} samovar_model_info;

samovar_status samovar_get_info(const samovar_model* model, samovar_model_info* info);

/* ---- Tokens ---- */

enum {
  SAMOVAR_NO_ADDED_TOKENS = 1,  /* add no BOS, EOS, CLS or SEP */
  SAMOVAR_NO_CONTROL_TOKENS = 2 /* read the names of control tokens as plain text */
};

/* Sets `*count` even if the tokens do not fit in `capacity`. With NULL and 0 it only counts, and succeeds. */
samovar_status samovar_tokenize(const samovar_model* model, const char* text, uint32_t flags, int32_t* tokens,
                                size_t capacity, size_t* count);

/* The bytes of a token, which last as long as the model. They may be part of a character, and no zero follows them. */
samovar_status samovar_token_bytes(const samovar_model* model, int32_t token, const char** bytes, size_t* count);

/* ---- Cancelling ---- */

typedef struct samovar_cancellation samovar_cancellation;

samovar_status samovar_new_cancellation(samovar_cancellation** cancellation);

/* Ends every reply that uses this cancellation after the model's current step, including replies that begin later. It
 * does not wait, and any thread, callback or signal handler may call it. NULL is allowed. */
void samovar_cancel(samovar_cancellation* cancellation);

/* No call may be using it. NULL is allowed. */
void samovar_free_cancellation(samovar_cancellation* cancellation);

/* ---- Generating ---- */

/* Zero does not mean the default here. Fill the struct with samovar_get_sampling(), and then change what you like. */
typedef struct samovar_sampling {
  size_t size;
  size_t top_k;          /* 0 for all */
  size_t penalty_window; /* how many recent tokens the penalties look at */
  int64_t seed;          /* negative for a new one each time */
  float temperature;     /* 0 takes the likeliest token */
  float top_p;
  float min_p;
  float repeat_penalty;
  float presence_penalty;
  float frequency_penalty;
} samovar_sampling;

/* What the model's makers recommend, or else samovar's defaults. */
samovar_status samovar_get_sampling(const samovar_model* model, samovar_sampling* sampling);

/* Gets the next `count` bytes of a reply: whole characters, followed by a zero, and valid until it returns. It runs on
 * the thread that asked for the reply, and may call any function here but those that free what is in use. It returns 0
 * to go on, and anything else to cancel. It must not leave by longjmp. */
typedef int (*samovar_text_callback)(void* user_data, const char* text, size_t count);

/* A picture, and its place in a prompt or a chat. With both numbers 0, it comes before the first text. */
typedef struct samovar_picture {
  const void* file; /* the bytes of a JPEG, PNG, WebP or GIF file */
  size_t count;     /* of those bytes */
  size_t message;   /* in a chat, the index of its message */
  size_t offset;    /* how many bytes of the prompt, or of that message's content, come before it */
} samovar_picture;

/* Zero and NULL choose the default. */
typedef struct samovar_reply_options {
  size_t size;
  samovar_text_callback on_text;
  samovar_text_callback on_reasoning; /* in a chat; without it, reasoning is dropped */
  void* user_data;
  size_t max_tokens;                /* by default, only the context limits it */
  const samovar_sampling* sampling; /* by default, the model's own */
  const char* const* stop_texts;    /* a list that ends in NULL. Each ends the reply, and is left out of it. */
  const char* template_variables;   /* in a chat: a JSON object, such as {"enable_thinking": false} */
  const samovar_cancellation* cancellation;
  const samovar_picture* pictures; /* all that the prompt or the chat has, in its order */
  size_t picture_count;
} samovar_reply_options;

enum {
  SAMOVAR_ENDED_BY_MODEL = 0,
  SAMOVAR_ENDED_BY_STOP_TEXT = 1,
  SAMOVAR_ENDED_BY_MAX_TOKENS = 2,
  SAMOVAR_ENDED_BY_FULL_CONTEXT = 3,
  SAMOVAR_ENDED_BY_CANCELLATION = 4
};

typedef struct samovar_outcome {
  size_t size;
  size_t prompt_tokens;
  size_t cached_tokens; /* prompt tokens that came from the prefix cache */
  size_t generated_tokens;
  int64_t ending;
} samovar_outcome;

/* Continues `prompt`, with no template, and returns when the reply has ended. A cancelled reply is not a failure. A
 * prefix that an earlier call has evaluated is reused. `options` and `outcome` may be NULL. */
samovar_status samovar_complete(samovar_model* model, const char* prompt, const samovar_reply_options* options,
                                samovar_outcome* outcome);

typedef struct samovar_message {
  const char* role;    /* "system", "user" or "assistant" */
  const char* content; /* the names of control tokens in it are plain text */
} samovar_message;

/* Like samovar_complete(), for the next turn of a conversation. Pass all its messages each time. If the last message is
 * the assistant's, the reply continues it. */
samovar_status samovar_chat(samovar_model* model, const samovar_message* messages, size_t count,
                            const samovar_reply_options* options, samovar_outcome* outcome);

/* ---- Requests in JSON ---- */

/* Zero and NULL choose the default. */
typedef struct samovar_request_options {
  size_t size;
  samovar_text_callback on_event;  /* gets one whole JSON document at a time */
  samovar_text_callback on_notice; /* gets each header that the server would add, such as "Samovar-Unknown-Fields: x",
                                      before the first event; without it, they are logged as warnings */
  void* user_data;
  const samovar_cancellation* cancellation;
} samovar_request_options;

/* Answers `json` as `samovar serve` answers a POST to `route`, with tools, schemas, pictures in base64 and all its
 * other fields. The routes are "/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages",
 * "/completion",
 * "/infill", "/v1/embeddings" and "/v1/rerank". With "stream": true, the events are those of the server's stream,
 * without its [DONE]. Otherwise the one event is the response. An error is a status, never an event. A cancelled
 * request gives no further event, and is not a failure. `options` may be NULL. */
samovar_status samovar_request(samovar_model* model, const char* route, const char* json,
                               const samovar_request_options* options);

/* ---- Embedding ---- */

/* Writes an L2-normalized embedding for each of `count` texts. `vectors` is [count][embedding_size], and has room for
 * `capacity` floats. */
samovar_status samovar_embed(samovar_model* model, const char* const* texts, size_t count, float* vectors,
                             size_t capacity);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
