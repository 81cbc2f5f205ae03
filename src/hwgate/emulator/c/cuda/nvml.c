/* NVML. Engines ship no nvml.h, so the layouts here follow the ctypes declarations in pynvml. */
#include "entry.h"
#include <strings.h>

enum { SUCCESS, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };

/* A handle is the address of a GPU's byte. NVML sees every GPU, whatever CUDA_VISIBLE_DEVICES says. */
static char handles[MAX_GPUS];

#define ANSWER(out, value) ((out) ? (*(out) = (value), SUCCESS) : INVALID_ARGUMENT)
#define INDEX(device) ((uintptr_t)(device) - (uintptr_t)handles)
#define CHECK(device) (INDEX(device) < gpu()->count ? SUCCESS : INVALID_ARGUMENT)

static int answer_text(char *out, unsigned size, const char *text) {
  if (!out) return INVALID_ARGUMENT;
  return (unsigned)snprintf(out, size, "%s", text) < size ? SUCCESS : INSUFFICIENT_SIZE;
}

const char *nvmlErrorString(int code) {
  switch (code) {
  case SUCCESS: return "Success";
  case INVALID_ARGUMENT: return "Invalid Argument";
  case NOT_SUPPORTED: return "Not Supported";
  case NOT_FOUND: return "Not Found";
  case INSUFFICIENT_SIZE: return "Insufficient Size";
  default: return "Unknown Error";
  }
}

int nvmlSystemGetCudaDriverVersion(int *out) { return ANSWER(out, gpu()->driver_cuda); }
int nvmlSystemGetCudaDriverVersion_v2(int *out) { return ANSWER(out, gpu()->driver_cuda); }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return answer_text(out, size, gpu()->driver); }

int nvmlDeviceGetCount_v2(unsigned *out) { return ANSWER(out, gpu()->count); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **out) {
  return index < gpu()->count ? ANSWER(out, handles + index) : INVALID_ARGUMENT;
}

int nvmlDeviceGetHandleByUUID(const char *id, void **out) {
  char uuid[UUID_SIZE];
  for (unsigned index = 0; id && index < gpu()->count; index++)
    if (gpu_uuid(uuid, index), !strcasecmp(id, uuid)) return ANSWER(out, handles + index);
  return NOT_FOUND;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, void **out) {
  char own[16];
  for (unsigned index = 0; id && index < gpu()->count; index++)
    if (snprintf(own, sizeof own, PCI_BUS_ID, (uint8_t)pci_bus(index)), strcasestr(id, own))
      return ANSWER(out, handles + index);
  return NOT_FOUND;
}

int nvmlDeviceGetIndex(void *device, unsigned *out) { return CHECK(device) ?: ANSWER(out, INDEX(device)); }

int nvmlDeviceGetName(void *device, char *out, unsigned size) {
  return CHECK(device) ?: answer_text(out, size, gpu()->name);
}

int nvmlDeviceGetUUID(void *device, char *out, unsigned size) {
  char uuid[UUID_SIZE];
  gpu_uuid(uuid, INDEX(device));
  return CHECK(device) ?: answer_text(out, size, uuid);
}

int nvmlDeviceGetCudaComputeCapability(void *device, int *major, int *minor) {
  return CHECK(device) ?: ANSWER(major, gpu()->capability / 10) ?: ANSWER(minor, gpu()->capability % 10);
}

struct memory {
  unsigned long long total, free, used;
};

int nvmlDeviceGetMemoryInfo(void *device, struct memory *out) {
  if (CHECK(device)) return CHECK(device);
  size_t used = gpu()->memory - MIN(gpu()->memory, device_free(INDEX(device)));
  return ANSWER(out, ((struct memory){gpu()->memory, gpu()->memory - used, used}));
}

struct pci {
  char short_id[16];
  unsigned domain, bus, device, product, subsystem;
  char id[32];
};

int nvmlDeviceGetPciInfo_v3(void *device, struct pci *out) {
  struct pci pci = {.bus = (uint8_t)pci_bus(INDEX(device))};
  snprintf(pci.short_id, sizeof pci.short_id, PCI_BUS_ID, pci.bus);
  snprintf(pci.id, sizeof pci.id, "0000%s", pci.short_id);
  return CHECK(device) ?: ANSWER(out, pci);
}

/* The same placeholders as the device attributes give. */
int nvmlDeviceGetMemoryBusWidth(void *device, unsigned *out) { return CHECK(device) ?: ANSWER(out, 384); }
int nvmlDeviceGetClockInfo(void *device, UNUSED int clock, unsigned *out) { return CHECK(device) ?: ANSWER(out, 1500); }

int nvmlDeviceGetMaxClockInfo(void *device, int clock, unsigned *out) {
  return nvmlDeviceGetClockInfo(device, clock, out);
}

int nvmlDeviceGetComputeRunningProcesses(void *device, unsigned *count) { return CHECK(device) ?: ANSWER(count, 0); }
int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count) { return CHECK(device) ?: ANSWER(count, 0); }

/* With NVLink, every GPU is on a switch. Without it, they share one host bridge. */
enum { P2P_NVLINK = 2, P2P_ATOMICS, P2P_NOT_SUPPORTED = 5, HOST_BRIDGE = 30, SWITCH = 2 };

static int check_link(void *device, unsigned link) {
  if (gpu()->count == 1 || gpu()->link != NVLINK) return CHECK(device) ?: NOT_SUPPORTED;
  return CHECK(device) ?: link < (gpu()->capability < 90 ? 12 : 18) ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetNvLinkState(void *device, unsigned link, int *out) { return check_link(device, link) ?: ANSWER(out, 1); }

int nvmlDeviceGetNvLinkCapability(void *device, unsigned link, UNUSED int capability, unsigned *out) {
  return check_link(device, link) ?: ANSWER(out, 1);
}

int nvmlDeviceGetNvLinkRemoteDeviceType(void *device, unsigned link, int *out) {
  return check_link(device, link) ?: ANSWER(out, SWITCH);
}

int nvmlDeviceGetP2PStatus(void *device, void *peer, int ability, int *out) {
  bool able = ability == P2P_NVLINK || ability == P2P_ATOMICS ? gpu()->link == NVLINK : gpu()->link != NO_PEERS;
  return CHECK(device) ?: CHECK(peer) ?: ANSWER(out, able ? 0 : P2P_NOT_SUPPORTED);
}

int nvmlDeviceGetTopologyCommonAncestor(void *device, void *peer, int *out) {
  return CHECK(device) ?: CHECK(peer) ?: ANSWER(out, device == peer ? 0 : HOST_BRIDGE);
}

/* Cards in a plain host lack these features, and NVML says so. */
int nvmlDeviceGetNumaNodeId(void *device) { return CHECK(device) ?: NOT_SUPPORTED; }
int nvmlDeviceGetMigMode(void *device) { return CHECK(device) ?: NOT_SUPPORTED; }
int nvmlSystemGetConfComputeState(void) { return NOT_SUPPORTED; }
int nvmlSystemGetConfComputeSettings(void) { return NOT_SUPPORTED; }

struct fabric {
  unsigned version;
  unsigned char cluster[16];
  unsigned status, clique;
  unsigned char state; /* 0: not supported */
};

int nvmlDeviceGetGpuFabricInfoV(void *device, struct fabric *out) {
  return CHECK(device) ?: ANSWER(out, ((struct fabric){.version = out->version}));
}
