/* Kernel launches, which are refused where hardware would refuse them. */
#include "model.h"

/* A warp's registers come in units of 256, from one of the four parts of the register file. */
unsigned threads_by_registers(const struct entry *entry) {
  unsigned per_warp = (MIN(entry->registers, 255u) * WARP + 255) / 256 * 256;
  return per_warp ? REGISTER_FILE / 4 / per_warp * 4 * WARP : UINT32_MAX;
}

unsigned resident_blocks(const struct entry *entry, unsigned threads, size_t dynamic) {
  const struct profile *p = gpu();
  if (threads > MAX_BLOCK || dynamic > p->shared_optin) return 0;
  size_t shared = dynamic + entry->static_shared + p->shared_per_multiprocessor - p->shared_optin;
  unsigned warps = (threads + WARP - 1) / WARP;
  unsigned blocks = MIN(p->threads_per_multiprocessor, threads_by_registers(entry)) / WARP / warps;
  if (shared) blocks = MIN(blocks, p->shared_per_multiprocessor / shared);
  return MIN(blocks, p->blocks_per_multiprocessor);
}

/* Thor (sm110) has no clusters beyond the portable size. */
unsigned largest_cluster(bool portable) {
  return gpu()->capability < 90 ? 1 : portable || gpu()->capability == 110 ? 8 : 16;
}

static bool within(dim3 size, unsigned x, unsigned y, unsigned z) {
  return size.x && size.y && size.z && size.x <= x && size.y <= y && size.z <= z;
}

static bool given(dim3 size) { return size.x || size.y || size.z; }

static int check_cluster(CUfunction kernel, dim3 cluster, dim3 grid) {
  const struct entry *entry = kernel->entry;
  dim3 compiled = {entry->cluster[0], entry->cluster[1], entry->cluster[2]};
  if (!given(cluster)) cluster = compiled;
  if (!given(cluster)) return cudaSuccess;
  if (given(compiled) && memcmp(&cluster, &compiled, sizeof cluster))
    return refuse(cudaErrorInvalidClusterSize, "cluster", kernel->name, "cluster %ux%ux%u, compiled for %ux%ux%u",
                  cluster.x, cluster.y, cluster.z, compiled.x, compiled.y, compiled.z);
  unsigned most = largest_cluster(!kernel->large_clusters);
  if (within(cluster, most, most, most) && cluster.x * cluster.y * cluster.z <= most &&
      (entry->grid_in_clusters || !(grid.x % cluster.x || grid.y % cluster.y || grid.z % cluster.z)))
    return cudaSuccess;
  return refuse(cudaErrorInvalidClusterSize, "cluster", kernel->name, "cluster %ux%ux%u in grid %ux%ux%u, limit %u",
                cluster.x, cluster.y, cluster.z, grid.x, grid.y, grid.z, most);
}

static int check(CUfunction kernel, const struct launch *launch, int bad_shape) {
  const struct entry *entry = kernel->entry;
  const char *name = kernel->name;
  dim3 grid = launch->grid, block = launch->block;
  unsigned threads = block.x * block.y * block.z;
  if (!within(grid, INT32_MAX, 65535, 65535))
    return refuse(bad_shape, "grid_size", name, "grid %ux%ux%u", grid.x, grid.y, grid.z);
  if (!within(block, MAX_BLOCK, MAX_BLOCK, 64) || threads > MAX_BLOCK)
    return refuse(bad_shape, "block_size", name, "block %ux%ux%u", block.x, block.y, block.z);
  if ((entry->max_threads && threads > entry->max_threads) ||
      (entry->required_threads && threads != entry->required_threads))
    return refuse(cudaErrorInvalidValue, "block_size", name, "%u threads, compiled for %u", threads,
                  entry->required_threads ?: entry->max_threads);
  if (threads > threads_by_registers(entry))
    return refuse(cudaErrorLaunchOutOfResources, "registers", name, "%u threads of %u registers", threads,
                  entry->registers);
  if (launch->shared > (size_t)kernel->dynamic_shared)
    return refuse(cudaErrorInvalidValue, "shared_memory", name, "%zu dynamic bytes, the kernel is set up for %d",
                  launch->shared, kernel->dynamic_shared);
  if (launch->cooperative) {
    size_t blocks = (size_t)grid.x * grid.y * grid.z;
    size_t most = (size_t)resident_blocks(entry, threads, launch->shared) * gpu()->multiprocessors;
    if (blocks > most)
      return refuse(cudaErrorCooperativeLaunchTooLarge, "cooperative", name, "%zu blocks, room for %zu", blocks, most);
  }
  return check_cluster(kernel, launch->cluster, grid);
}

void doubt_from(uintptr_t address, cudaStream_t stream) {
  LOCKED;
  if (!address || !on_device(address)) return;
  struct buffer buffer = buffer_at(address);
  submit(stream, (struct work){.kind = DOUBT, .to = address, .size = buffer.start + buffer.size - address});
}

/* Compiled code does not say which of its arguments are pointers, nor which of those it writes through. */
void doubt_arguments(CUfunction kernel, const struct launch *launch) {
  for (unsigned index = 0; index < kernel->entry->parameter_count; index++) {
    struct bytes argument = {launch->arguments[index], kernel->entry->parameter_sizes[index]};
    for (size_t at = 0; at + 8 <= argument.size; at += 8) doubt_from(field(argument, at, 8), launch->stream);
  }
}

static void leave_uncomputed(CUfunction kernel, const struct launch *launch) {
  doubt_arguments(kernel, launch);
  if (computes_everything()) trace_once("uncomputed", kernel->name, "a compiled kernel with no reference");
}

int submit_launch(const void *key, struct launch launch, int bad_shape) {
  LOCKED;
  CUfunction kernel;
  int code = kernel_find(key, &kernel) ?: check(kernel, &launch, bad_shape);
  if (code) return code;
  if (kernel->entry->parameter_count && !launch.arguments) return unmodelled("a launch with packed arguments");
  if (!(kernel->loaded >> context_gpu() & 1) && (code = charge_kernel(kernel->entry->code_size))) return code;
  kernel->loaded |= 1u << context_gpu();
  struct work work = {.kind = LAUNCH, .contained = hwgate_claimed() || kernel->effects};
  /* A graph may outlive the module that holds the name. */
  if (kernel->entry->body == BODY_TRAPS)
    work = (struct work){.kind = TRAP, .value = kernel->module->target.arch,
                         .kernel = strcpy(host_new(strlen(kernel->name) + 1), kernel->name)};
  if ((code = submit(launch.stream, work))) return code;
  if (kernel->entry->body == BODY_EMPTY && !kernel->reported) {
    trace_name("empty_kernel", kernel->name);
    if (kernel_is_stub(kernel)) trace_name("stub", kernel->name);
  }
  trace_launch(kernel->name, &launch);
  if (!claim_withholds()) (kernel->effects ?: leave_uncomputed)(kernel, &launch);
  kernel->reported = true;
  return cudaSuccess;
}
