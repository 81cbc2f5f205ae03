/* Streams. Work is done as it is submitted, unless its stream is being captured or waits behind a collective. */
#include "model.h"

static struct CUstream_st *streams, defaults[MAX_GPUS];

int stream_find(cudaStream_t handle, struct CUstream_st **stream) {
  LOCKED;
  if (!handle || handle == cudaStreamLegacy || handle == cudaStreamPerThread) {
    *stream = &defaults[context_gpu()];
    (*stream)->queue.gpu = *stream - defaults;
  } else
    for (*stream = streams; *stream && *stream != handle;) *stream = (*stream)->next;
  return context_error() ?: *stream ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

/* The default stream takes turns with each stream of its GPU that was not made non-blocking. */
struct mark stream_end(struct CUstream_st *stream) {
  struct CUstream_st *first = &defaults[stream->queue.gpu];
  if (queues_busy() && stream != first && !(stream->flags & CU_STREAM_NON_BLOCKING))
    queue_follow(&stream->queue, queue_end(&first->queue));
  for (struct CUstream_st *other = streams; queues_busy() && stream == first && other; other = other->next)
    if (other->queue.gpu == first->queue.gpu && !(other->flags & CU_STREAM_NON_BLOCKING))
      queue_follow(&first->queue, queue_end(&other->queue));
  return queue_end(&stream->queue);
}

struct CUstream_st *stream_held_up(cudaStream_t handle) {
  LOCKED;
  struct CUstream_st *stream;
  return !stream_find(handle, &stream) && (stream->capture || stream_end(stream).queue) ? stream : NULL;
}

int stream_wait(cudaStream_t handle) {
  LOCKED;
  struct CUstream_st *stream;
  int code = stream_find(handle, &stream);
  if (code) return code;
  trace_flush();
  if (stream->capture) return capture_break(stream->capture, "waiting for a stream");
  mark_await(stream_end(stream));
  return cudaSuccess;
}

int streams_wait(void) {
  LOCKED;
  if (context_use()) return context_error();
  trace_flush();
  for (struct CUstream_st *stream = streams; stream; stream = stream->next)
    if (stream->capture && stream->queue.gpu == context_gpu())
      return capture_break(stream->capture, "waiting for the device");
  queues_await(context_gpu());
  return cudaSuccess;
}

int stream_create(CUstream *out, unsigned flags, int priority) {
  if (!out) return CUDA_ERROR_INVALID_VALUE;
  LOCKED;
  if (context_use()) return context_error();
  *out = host_new(sizeof **out);
  **out = (struct CUstream_st){.next = streams, .flags = flags, .priority = priority, .queue.gpu = context_gpu()};
  streams = *out;
  return CUDA_SUCCESS;
}

int stream_destroy(CUstream stream) {
  LOCKED;
  struct CUstream_st **link = &streams;
  while (*link && *link != stream) link = &(*link)->next;
  if (!*link) return CUDA_ERROR_INVALID_HANDLE;
  *link = stream->next;
  /* Its queued work goes on, and events may hold places in it. */
  if (!stream->queue.added) free(stream);
  return CUDA_SUCCESS;
}

int capture_begin(cudaStream_t handle) {
  static unsigned long long last_id;
  LOCKED;
  struct CUstream_st *stream;
  int code = stream_find(handle, &stream);
  if (code) return code;
  if (stream != handle) return unmodelled("capture of a default stream");
  if (stream->capture) return cudaErrorIllegalState;
  stream->capture = host_new(sizeof *stream->capture);
  *stream->capture = (struct CUgraph_st){.origin = stream, .id = ++last_id};
  return cudaSuccess;
}

int capture_end(cudaStream_t handle, cudaGraph_t *out) {
  LOCKED;
  struct CUstream_st *stream;
  int code = out ? stream_find(handle, &stream) : cudaErrorInvalidValue;
  if (code) return code;
  cudaGraph_t graph = stream->capture;
  if (!graph) return cudaErrorIllegalState;
  if (graph->origin != stream) return cudaErrorStreamCaptureUnmatched;
  for (stream = streams; stream; stream = stream->next)
    if (stream->capture == graph) stream->capture = NULL;
  *out = graph->broken ? NULL : graph;
  if (*out) return cudaSuccess;
  graph_destroy(graph);
  return cudaErrorStreamCaptureInvalidated;
}

cudaGraph_t capture_find(unsigned long long id) {
  struct CUstream_st *stream = id ? streams : NULL;
  while (stream && !(stream->capture && stream->capture->id == id)) stream = stream->next;
  return stream ? stream->capture : NULL;
}

int capture_break(cudaGraph_t capture, const char *what) {
  capture->broken = true;
  return refuse(cudaErrorStreamCaptureUnsupported, "capture", what, "not allowed while a graph is captured");
}

int graph_destroy(cudaGraph_t graph) {
  if (!graph) return cudaErrorInvalidValue;
  free(graph->work);
  free(graph);
  return cudaSuccess;
}

static void graph_append(cudaGraph_t graph, struct work work) {
  if (graph->count == graph->capacity)
    graph->work = host_resize(graph->work, (graph->capacity = graph->capacity * 2 + 16) * sizeof work);
  work.owned = NULL;
  graph->work[graph->count++] = work;
  graph->nodes += work.kind < DOUBT;
  if (work.kind == LAUNCH || work.kind == TRAP) trace_count(0);
}

int submit(cudaStream_t handle, struct work work) {
  {
    LOCKED;
    struct CUstream_st *stream;
    int code = stream_find(handle, &stream);
    if (code) return code;
    if (stream->capture) {
      graph_append(stream->capture, work);
      return cudaSuccess;
    }
    if (work.kind == LAUNCH) trace_count(1);
    bool held_up = stream_end(stream).queue;
    if (work.kind == EXCHANGE && work.previous) queue_follow(&stream->queue, *work.previous);
    if (work.kind != TRAP && (held_up || (work.kind != CALL && work.kind != OPERATOR))) {
      queue_add(&stream->queue, work);
      if (work.kind == EXCHANGE && work.previous) *work.previous = queue_end(&stream->queue);
      return cudaSuccess;
    }
  }
  return perform(&work);
}
