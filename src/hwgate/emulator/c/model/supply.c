/* What a launch leaves in memory. By default, every buffer that the kernel was handed reads as zeros.
 * A rule replaces that default for a kernel whose result the host needs in order to go on. */
#include "model.h"

struct call {
  const struct entry *entry;
  const struct launch *launch;
  bool in_turn; /* its stream has come to it, so nothing that it does is queued */
};

static void cause(struct call call, struct work work) { call.in_turn ? perform(&work) : submit(call.launch->stream, work); }

static struct bytes argument(struct call call, unsigned index) {
  if (index >= call.entry->parameter_count) return (struct bytes){0};
  return (struct bytes){call.launch->arguments[index], call.entry->parameter_sizes[index]};
}

/* The `slot`th pointer in an argument, or 0 if that is not a device address. */
static uintptr_t pointer(struct call call, unsigned index, size_t slot) {
  uintptr_t address = field(argument(call, index), slot * 8, 8);
  return address && on_device(address) ? address : 0;
}

/* An allocation may hold many tensors, and where one ends cannot be seen. SIZE_MAX reaches to the allocation's end. */
static void mark(struct call call, enum action action, uintptr_t address, size_t size) {
  if (address) cause(call, (struct work){.kind = action, .to = address, .size = size});
}

static bool put(struct call call, uintptr_t to, uint64_t value, unsigned width, size_t count) {
  if (!count || !width || width > 8 || !range_holds(to, width * count)) return false;
  cause(call, (struct work){.kind = FILL, .to = to, .size = width * count, .value = value, .width = width});
  return true;
}

/* Up to 8 bytes of device memory. */
static uint64_t get(uintptr_t from, size_t size) {
  uint64_t value = 0;
  if (on_device(from) && range_holds(from, size)) store_read(&value, from, size);
  return value;
}

static void mark_all(struct call call, enum action action) {
  for (unsigned index = 0; index < call.entry->parameter_count; index++)
    for (size_t slot = 0; slot < argument(call, index).size / 8; slot++)
      mark(call, action, pointer(call, index, slot), SIZE_MAX);
}

/* A result is only as well known as the input that it was computed from. */
static void derive(struct call call, uintptr_t to, size_t to_size, uintptr_t from, size_t from_size) {
  bool known;
  if (known_run(from, from_size, &known) < from_size || !known) mark(call, DOUBT, to, to_size);
}

/* Ends a rule whose value is plausible but not computed, so that reading it is a guess. */
static bool made_up(struct call call, bool supplied) {
  mark_all(call, DOUBT);
  return supplied;
}

/* Each rule says whether it supplied a value. */

static bool one_token_each(struct call call) {
  size_t requests = call.launch->grid.x;
  bool supplied = put(call, pointer(call, 0, 0), 1, 4, requests) && put(call, pointer(call, 1, 0), 0, 4, requests);
  /* Log-probabilities come before the host reads the counts, and the unused part of a kernel's arguments may
   * still hold their address. */
  if (supplied) mark(call, KEEP, pointer(call, 0, 0), 0);
  return made_up(call, supplied);
}

/* FlashInfer plans on the host from these lengths, and a sequence cannot be shorter than its query. */
static bool query_lengths(struct call call) {
  uintptr_t lengths = pointer(call, 1, 0), starts = pointer(call, 3, 0);
  size_t requests = call.launch->grid.x - 1;
  bool supplied = range_holds(starts, 4 * requests + 4);
  for (size_t i = 0; supplied && i < requests; i++) {
    int32_t bounds[2];
    store_read(bounds, starts + 4 * i, sizeof bounds);
    supplied = put(call, lengths + 4 * i, (uint32_t)bounds[1] - bounds[0], 4, 1);
  }
  return made_up(call, supplied);
}

/* Torch's elementwise kernels take a count, a functor, and an array of pointers with the output first. */
static bool output_only(struct call call) {
  enum { WIDEST_ELEMENT = 16 };
  mark(call, HAND, pointer(call, 2, 0), field(argument(call, 0), 0, 4) * WIDEST_ELEMENT);
  return false;
}

static bool fill_value(struct call call) {
  struct bytes value = argument(call, 1);
  size_t count = field(argument(call, 0), 0, 4);
  bool cheap = count * value.size <= PAGE || (value.size && !memcmp(value.data, value.data + 1, value.size - 1));
  if (value.size > 8 || !cheap) return output_only(call);
  return put(call, pointer(call, 2, 0), field(value, 0, value.size), value.size, count);
}

/* Floats of every width order as their sign and magnitude do. */
static int64_t rank(uint64_t bits, unsigned width) {
  uint64_t sign = 1ull << (8 * width - 1);
  return bits & sign ? -(int64_t)(bits & (sign - 1)) : (int64_t)bits;
}

static bool answer(struct call call, int64_t left, int64_t right, unsigned width) {
  bool results[] = {left >= right, left > right, left <= right, left < right};
  bool supplied = put(call, pointer(call, 2, 0), results[field(argument(call, 1), 0, 4) % COUNT(results)], 1, 1);
  derive(call, pointer(call, 2, 0), 1, pointer(call, 2, 1), width);
  return supplied;
}

/* vLLM asserts that each KV-cache scale is above zero or below it, so "false" cannot answer both. */
static bool compare_one(struct call call, unsigned width) {
  if (field(argument(call, 0), 0, 4) != 1 || argument(call, 1).size < 4 + width) return output_only(call);
  int64_t left = rank(get(pointer(call, 2, 1), width), width), right = rank(field(argument(call, 1), 4, width), width);
  /* A kernel's unknown result, such as a dummy weight, counts as just above zero. */
  if (store_handed(pointer(call, 2, 1))) left = 1;
  return answer(call, left, right, width);
}

/* all() of one element launches nothing, so repeat_interleave reads this result itself. */
static bool compare_integer(struct call call) {
  uintptr_t from = pointer(call, 2, 1);
  if (field(argument(call, 0), 0, 4) != 1 || argument(call, 1).size < 16) return output_only(call);
  int64_t left = store_handed(from) ? 0 : get(from, 8), right = field(argument(call, 1), 8, 8);
  return answer(call, left, right, 8);
}

static bool compare_32_bits(struct call call) { return compare_one(call, 4); }
static bool compare_16_bits(struct call call) { return compare_one(call, 2); }

/* repeat_interleave sizes its result from such a sum. CUB's scan has the input, the output, and then as its
 * sixth and seventh arguments an initial value, which is empty for an inclusive scan, and the count. */
static bool running_sum(struct call call, unsigned width) {
  uintptr_t from = pointer(call, 0, 0), to = pointer(call, 1, 0);
  size_t count = field(argument(call, 6), 0, 4);
  bool known = argument(call, 5).size == 1 && count * width <= PAGE && from && !store_handed(from);
  uint64_t sum = 0;
  for (size_t i = 0; known && i < count; i++)
    known = put(call, to + i * width, sum += get(from + i * width, width), width, 1);
  if (known) derive(call, to, count * width, from, count * width);
  else mark(call, HAND, to, SIZE_MAX);
  return known;
}

static bool sum_64_bits(struct call call) { return running_sum(call, 8); }
static bool sum_32_bits(struct call call) { return running_sum(call, 4); }

/* Code asserts all() of what should hold. Torch's ReduceOp has its output 56 bytes before its end. */
static bool all_true(struct call call) {
  size_t size = argument(call, 0).size;
  uintptr_t to = size >= 56 ? pointer(call, 0, (size - 56) / 8) : 0;
  return made_up(call, to && put(call, to, 1, 1, 1));
}

/* A rule applies to kernels whose (mangled) name holds both texts. The first that matches wins. */
static const struct rule {
  const char *kernel, *variant, *supplies;
  bool (*apply)(struct call call);
} rules[] = {
    {"_get_num_sampled_and_rejected_kernel", "", "sampled token count", one_token_each},
    {"_prepare_pos_seq_lens_kernel", "", "sequence lengths", query_lengths},
    {"29vectorized_elementwise_kernelI", "11FillFunctorI", "fill", fill_value},
    {"27unrolled_elementwise_kernelI", "11FillFunctorI", "fill", fill_value},
    {"29vectorized_elementwise_kernelI", "21compare_scalar_kernelIfE", "comparison", compare_32_bits},
    {"29vectorized_elementwise_kernelI", "21compare_scalar_kernelIN3c108BFloat16E", "comparison", compare_16_bits},
    {"29vectorized_elementwise_kernelI", "21compare_scalar_kernelIN3c104HalfE", "comparison", compare_16_bits},
    {"29vectorized_elementwise_kernelI", "21compare_scalar_kernelIlE", "comparison", compare_integer},
    {"16DeviceScanKernelI", "4plusIlE", "running sum", sum_64_bits},
    {"16DeviceScanKernelI", "4plusIiE", "running sum", sum_32_bits},
    {"13reduce_kernelI", "15and_kernel_cuda", "all()", all_true},
    {"29vectorized_elementwise_kernelI", "", NULL, output_only},
    {"27unrolled_elementwise_kernelI", "", NULL, output_only},
};

const struct rule *rule_for(const struct entry *entry) {
  for (const struct rule *rule = rules; rule < rules + COUNT(rules); rule++)
    if (strstr(entry->name, rule->kernel) && strstr(entry->name, rule->variant)) return rule;
  return NULL;
}

static void apply(const struct rule *rule, struct call call) {
  static bool reported[COUNT(rules)];
  if (rule->apply(call) && !reported[rule - rules]) {
    reported[rule - rules] = true;
    trace_name("supplied", rule->supplies);
  }
}

/* A rule may read memory that queued work has yet to write. It then waits its turn, with a copy of the launch. */
struct saved {
  const struct rule *rule;
  struct entry entry;
  struct launch launch;
  void *arguments[]; /* then their sizes, then their bytes */
};

static void apply_saved(void *data) {
  struct saved *saved = data;
  apply(saved->rule, (struct call){&saved->entry, &saved->launch, true});
}

static void postpone(const struct rule *rule, struct call call) {
  size_t count = call.entry->parameter_count, size = count * (sizeof(void *) + sizeof(uint16_t));
  for (size_t i = 0; i < count; i++) size += argument(call, i).size;
  struct saved *saved = host_new(sizeof *saved + size);
  uint16_t *sizes = (uint16_t *)(saved->arguments + count);
  uint8_t *bytes = (uint8_t *)(sizes + count);
  saved->rule = rule;
  saved->entry = (struct entry){.parameter_count = count, .parameter_sizes = sizes};
  saved->launch = (struct launch){.grid = call.launch->grid, .arguments = saved->arguments};
  for (size_t i = 0; i < count; bytes += sizes[i++])
    saved->arguments[i] = memcpy(bytes, argument(call, i).data, sizes[i] = argument(call, i).size);
  cause(call, (struct work){.kind = LATER, .function = apply_saved, .to = (uintptr_t)saved, .owned = saved});
}

void apply_effects(CUfunction kernel, const struct launch *launch) {
  struct call call = {kernel->entry, launch, false};
  struct CUstream_st *held_up = kernel->rule && queues_busy() ? stream_held_up(launch->stream) : NULL;
  if (!kernel->rule) mark_all(call, HAND);
  else if (held_up && !held_up->capture) postpone(kernel->rule, call);
  else apply(kernel->rule, call);
}
