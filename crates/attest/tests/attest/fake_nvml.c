/*
 * A libnvidia-ml.so.1 for tests. Its types are declared from nvml.h, apart from the Rust bindings, so a
 * wrong layout on either side shows. The machine comes from FAKE_* variables; see rig.rs and cards.rs.
 *
 * A fault names a GPU, and some a link too: FAKE_DEAD=3:7. A fault that is a value,
 * such as FAKE_RECOVERY=2, applies to GPU 1.
 */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, INSUFFICIENT_SIZE = 7, FUNCTION_NOT_FOUND = 13, GPU_IS_LOST = 15 };
enum { ARGUMENT_VERSION_MISMATCH = 25, UNKNOWN = 999 };

typedef struct { int index; } *Device;
typedef struct {
    char busIdLegacy[16];
    unsigned domain, bus, device, pciDeviceId, pciSubSystemId;
    char busId[32];
} PciInfo;
typedef struct { unsigned long long total, free, used; } Memory;
typedef struct {
    unsigned fieldId, scopeId;
    long long timestamp, latencyUsec;
    int valueType, nvmlReturn;
    union { double dVal; unsigned uiVal; unsigned long long ullVal; } value;
} FieldValue;
typedef struct { unsigned char clusterUuid[16]; int status; unsigned cliqueId; unsigned char state; } Fabric;
typedef struct {
    unsigned version;
    unsigned char clusterUuid[16];
    int status;
    unsigned cliqueId;
    unsigned char state;
    unsigned healthMask;
    unsigned char healthSummary;
} FabricV3;
typedef struct { unsigned version; unsigned long long counts[11]; unsigned thresholdExceeded; } Sram;
typedef struct { unsigned version, channelPending, tpcPending; } Repairs;
typedef struct { unsigned version; int margin; } Margin;

static struct { int index; } devices[64];
static int ready;

static const char *setting(const char *name) {
    char key[64];
    snprintf(key, sizeof key, "FAKE_%s", name);
    return getenv(key);
}

static int number(const char *name, int otherwise) {
    return setting(name) ? (int)strtol(setting(name), NULL, 0) : otherwise;
}

static int is(const char *name, const char *value) { return setting(name) && !strcmp(setting(name), value); }

static int on_gpu(const char *fault, int gpu) { return is(fault, "all") || (setting(fault) && number(fault, 0) == gpu); }

static int reading(const char *fault, int gpu, int healthy) { return gpu == 1 ? number(fault, healthy) : healthy; }

/* GPU 1 gives the error FAKE_ERROR in the function FAKE_ERROR_IN, or in its call number FAKE_ERROR_AT alone. */
static int injected(int gpu, const char *function) {
    static _Atomic int calls;
    if (gpu != 1 || !(is("ERROR_IN", function) || ++calls == number("ERROR_AT", 0))) return OK;
    fprintf(stderr, "injected in %s\n", function);
    return number("ERROR", GPU_IS_LOST);
}

/* A card remaps rows unless FAKE_REPAIRS is "pages", as on a V100, or "none", as on a GeForce. */
static int remaps(void) { return !setting("REPAIRS"); }

static int on_link(const char *fault, int gpu, unsigned link) {
    char place[32];
    snprintf(place, sizeof place, "%d:%u", gpu, link);
    return is(fault, place);
}

static int switched(void) { return is("WIRING", "switch"); }
static int group(void) { return number("GROUP", number("COUNT", 1)); }

/* The GPU at the other end of a direct link. */
static int peer(int gpu, unsigned link) {
    if (is("WIRING", "cube")) return gpu ^ (int[]){1, 2, 3, 3, 4, 4}[link];
    int first = gpu - gpu % group(), nth = (int)link % (group() - 1);
    return first + nth + (first + nth >= gpu);
}

static int up(int gpu, unsigned link) {
    /* A bridged H100 PCIe lists 18 links and uses four of every six. */
    if (setting("SPARE") && link % 6 >= 4) return 0;
    if (!setting("WIRING") || on_gpu("CUT", gpu) || on_link("DEAD", gpu, link)) return 0;
    return switched() || (peer(gpu, link) < number("COUNT", 1) && !on_gpu("CUT", peer(gpu, link)));
}

static int copy(char *buffer, unsigned length, const char *text) {
    if (strlen(text) >= length) return INSUFFICIENT_SIZE;
    strcpy(buffer, text);
    return OK;
}

static void pci(PciInfo *info, int gpu) {
    memset(info, 0, sizeof *info);
    info->bus = 0x1a + (unsigned)gpu;
    info->pciDeviceId = (unsigned)number("PCI_ID", 0) << 16 | 0x10de;
    snprintf(info->busId, sizeof info->busId, "00000000:%02X:00.0", info->bus);
}

#define CARD \
    if (!ready) return UNINITIALIZED; \
    if (!d) return INVALID_ARGUMENT; \
    const int gpu = d->index; \
    const int error = injected(gpu, __func__); \
    if (error) return error; \
    if (on_gpu("LOST", gpu)) return GPU_IS_LOST
#define LINK \
    CARD; \
    while (on_gpu("HANG", gpu)) pause(); \
    if (on_gpu("MIG", gpu) || !number("LINKS", 0)) return NOT_SUPPORTED; \
    if (on_gpu("LINK_ERROR", gpu)) return UNKNOWN; \
    if (link >= (unsigned)number("LINKS", 0)) return link < 18 ? NOT_SUPPORTED : INVALID_ARGUMENT
#define PCIE(function, result) \
    int function(Device d, unsigned *out) { \
        CARD; \
        if (is("VIRTUALIZATION", "2")) return NOT_SUPPORTED; \
        *out = (unsigned)(result); \
        return OK; \
    }

/* Like the real library's, this exit handler waits for a call that is still running. */
__attribute__((destructor)) static void unload(void) {
    while (setting("HANG") || setting("HANG_INIT")) pause();
}

int nvmlInit_v2(void) {
    while (setting("HANG_INIT")) pause();
    ready = !number("INIT_ERROR", OK);
    return number("INIT_ERROR", OK);
}

int nvmlSystemGetDriverVersion(char *out, unsigned length) { return copy(out, length, "580.105.08"); }

int nvmlDeviceGetCount_v2(unsigned *out) {
    *out = (unsigned)number("COUNT", 1);
    return ready ? OK : UNINITIALIZED;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *out) {
    if (index >= (unsigned)number("COUNT", 1)) return INVALID_ARGUMENT;
    const int error = injected((int)index, __func__);
    if (error) return error;
    devices[index].index = (int)index;
    *out = (Device)&devices[index];
    return OK;
}

int nvmlDeviceGetName(Device d, char *out, unsigned length) { CARD; return copy(out, length, setting("NAME")); }
int nvmlDeviceGetVbiosVersion(Device d, char *out, unsigned length) { CARD; return copy(out, length, "96.00.A5.00.01"); }

int nvmlDeviceGetUUID(Device d, char *out, unsigned length) {
    CARD;
    char uuid[64];
    snprintf(uuid, sizeof uuid, "GPU-%08x-0000-4000-8000-%012x", on_gpu("SWAPPED", gpu) ? 2 : 1, gpu);
    return copy(out, length, uuid);
}

int nvmlDeviceGetPciInfo_v3(Device d, PciInfo *out) { CARD; pci(out, gpu); return OK; }

int nvmlDeviceGetMemoryInfo(Device d, Memory *out) {
    CARD;
    *out = (Memory){.total = (unsigned long long)number("MEMORY", 0) << 20, .free = 1, .used = 2};
    return OK;
}

int nvmlDeviceGetVirtualizationMode(Device d, int *out) { CARD; *out = number("VIRTUALIZATION", 0); return OK; }

int nvmlDeviceGetMigMode(Device d, unsigned *current, unsigned *pending) {
    CARD;
    *current = *pending = (unsigned)on_gpu("MIG", gpu);
    return number("LINKS", 0) ? OK : NOT_SUPPORTED;
}

PCIE(nvmlDeviceGetMaxPcieLinkGeneration, number("HOST_GENERATION", number("GENERATION", 0)))
PCIE(nvmlDeviceGetGpuMaxPcieLinkGeneration, number("GENERATION", 0))
/* Idle cards run at Gen1, and the maximum width says nothing of the slot. */
PCIE(nvmlDeviceGetCurrPcieLinkGeneration, setting("BUSY") ? number("GENERATION", 0) : 1)
PCIE(nvmlDeviceGetMaxPcieLinkWidth, 16)
PCIE(nvmlDeviceGetCurrPcieLinkWidth, on_gpu("X8", gpu) ? 8 : 16)

int nvmlDeviceGetEccMode(Device d, int *current, int *pending) {
    CARD;
    *current = *pending = !setting("ECC_OFF");
    return is("REPAIRS", "none") ? NOT_SUPPORTED : OK;
}

int nvmlDeviceGetTotalEccErrors(Device d, int kind, int counter, unsigned long long *out) {
    CARD;
    /* Corrected errors and those of earlier boots are always there, and are no fault. */
    *out = kind == 1 && counter == 0 ? (unsigned)on_gpu("ECC_ERROR", gpu) : 7;
    return setting("ECC_OFF") || is("REPAIRS", "none") ? NOT_SUPPORTED : OK;
}

int nvmlDeviceGetRemappedRows(Device d, unsigned *good, unsigned *bad, unsigned *pending, unsigned *failed) {
    CARD;
    *good = 600;
    *bad = (unsigned)number("BAD_ROWS", 0);
    *pending = (unsigned)on_gpu("REMAP_PENDING", gpu);
    *failed = (unsigned)on_gpu("REMAP_FAILED", gpu);
    return on_gpu("MIG", gpu) || !remaps() ? NOT_SUPPORTED : OK;
}

int nvmlDeviceGetRetiredPagesPendingStatus(Device d, int *out) {
    CARD;
    *out = reading("RETIREMENT_PENDING", gpu, 0);
    return is("REPAIRS", "pages") ? OK : NOT_SUPPORTED;
}

#define VERSIONED \
    CARD; \
    if (out->version != (sizeof *out | 1u << 24) || setting("OLD_DRIVER")) return ARGUMENT_VERSION_MISMATCH; \
    if (!remaps()) return NOT_SUPPORTED

int nvmlDeviceGetSramEccErrorStatus(Device d, Sram *out) {
    VERSIONED;
    for (int i = 0; i < 11; i++) out->counts[i] = 1;
    out->thresholdExceeded = (unsigned)reading("SRAM_THRESHOLD", gpu, 0);
    return OK;
}

int nvmlDeviceGetRepairStatus(Device d, Repairs *out) {
    VERSIONED;
    out->channelPending = (unsigned)reading("CHANNEL_REPAIR", gpu, 0);
    out->tpcPending = (unsigned)reading("TPC_REPAIR", gpu, 0);
    return OK;
}

int nvmlDeviceGetMarginTemperature(Device d, Margin *out) { VERSIONED; out->margin = reading("MARGIN", gpu, 50); return OK; }

#define GETTER(function, type, result) \
    int function(Device d, type *out) { CARD; *out = (type)(result); return OK; }

GETTER(nvmlDeviceGetUnrepairableMemoryFlag_v1, unsigned, reading("UNREPAIRABLE", gpu, 0))
GETTER(nvmlDeviceGetPcieReplayCounter, unsigned, reading("REPLAYS", gpu, 0))
GETTER(nvmlDeviceGetEnforcedPowerLimit, unsigned, reading("POWER_LIMIT", gpu, 700) * 1000)
GETTER(nvmlDeviceGetPowerManagementDefaultLimit, unsigned, 700000)
GETTER(nvmlDeviceGetPowerUsage, unsigned, 71490)
GETTER(nvmlDeviceGetCurrentClocksThrottleReasons, unsigned long long, reading("CLOCKS", gpu, !setting("BUSY")))

int nvmlDeviceGetCurrentClocksEventReasons(Device d, unsigned long long *out) {
    static int asked;
    if (setting("OLD_DRIVER")) return FUNCTION_NOT_FOUND;
    int status = nvmlDeviceGetCurrentClocksThrottleReasons(d, out);
    /* A card that is changing its power state shows a hardware slowdown for a moment. */
    if (!status && on_gpu("WAKING", d->index) && !asked++) *out |= 8;
    return status;
}

int nvmlDeviceValidateInforom(Device d) { CARD; return OK; }

int nvmlDeviceGetTemperature(Device d, int sensor, unsigned *out) {
    CARD;
    *out = (unsigned)reading("TEMPERATURE", gpu, 35);
    return sensor ? INVALID_ARGUMENT : OK;
}

/* The thresholds are those of shutdown, slowdown, memory and the GPU's own maximum. */
int nvmlDeviceGetTemperatureThreshold(Device d, unsigned kind, unsigned *out) {
    CARD;
    *out = (unsigned[]){92, 89, 95, 85}[kind % 4];
    return OK;
}

int nvmlDeviceGetGpuFabricInfo(Device d, Fabric *out) {
    CARD;
    *out = (Fabric){.state = (unsigned char)number("FABRIC", 0), .status = number("FABRIC_STATUS", OK)};
    return OK;
}

int nvmlDeviceGetGpuFabricInfoV(Device d, FabricV3 *out) {
    CARD;
    /* Version 2 ends before the summary. */
    unsigned known = setting("FABRIC_V2") ? offsetof(FabricV3, healthSummary) | 2u << 24 : sizeof *out | 3u << 24;
    if (out->version != known || setting("OLD_DRIVER")) return ARGUMENT_VERSION_MISMATCH;
    out->state = (unsigned char)reading("FABRIC_STATE", gpu, number("FABRIC", 0));
    out->status = number("FABRIC_STATUS", OK);
    out->healthMask = (unsigned)reading("FABRIC_MASK", gpu, 0x1aa);
    if (!setting("FABRIC_V2")) out->healthSummary = (unsigned char)number("FABRIC_HEALTH", 1);
    return OK;
}

int nvmlDeviceGetNvLinkState(Device d, unsigned link, int *out) {
    LINK;
    *out = up(gpu, link) && !on_link("ASLEEP", gpu, link);
    return OK;
}

/* An enum, and not the generation. */
int nvmlDeviceGetNvLinkVersion(Device d, unsigned link, unsigned *out) { LINK; *out = 6; return OK; }

int nvmlDeviceGetNvLinkRemoteDeviceType(Device d, unsigned link, int *out) {
    LINK;
    *out = switched() ? 2 : 0;
    return !up(gpu, link) || (setting("SWITCH_SIGNAL") && !is("SWITCH_SIGNAL", "type")) ? NOT_SUPPORTED : OK;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(Device d, unsigned link, PciInfo *out) {
    LINK;
    if (!up(gpu, link) || (setting("SWITCH_SIGNAL") && !is("SWITCH_SIGNAL", "bus_id"))) return NOT_SUPPORTED;
    pci(out, switched() ? 0 : peer(gpu, link));
    if (switched()) strcpy(out->busId, "FFFFFFFF:FF:FF.0");
    return OK;
}

static int link_field(Device d, unsigned id, unsigned link, unsigned long long *out) {
    LINK;
    int blackwell = number("SPEED", 0) > 40000;
    if (id == 164 && !setting("OLD_DRIVER")) *out = (unsigned)number("SPEED", 0) / (on_link("SLOW", gpu, link) ? 2 : 1);
    else if (id == 165) *out = on_link("ASLEEP", gpu, link) ? 2 : (unsigned)up(gpu, link);
    else if (id == (blackwell ? 214 : 162)) *out = on_link("ERRORS", gpu, link) ? 5ull << 32 : 0;
    else if (blackwell && id == 221) *out = (unsigned)on_link("SYMBOL_ERRORS", gpu, link);
    else if (blackwell ? id == 208 : id == 161 || id == 163) *out = 3;
    else return NOT_SUPPORTED;
    return OK;
}

/* The health fields that belong to the whole card. It returns -1 for any other field. */
static int card_field(int gpu, FieldValue *f) {
    int value, status = OK, old = setting("OLD_DRIVER") != NULL, pages = is("REPAIRS", "pages");
    switch (f->fieldId) {
    case 29: value = reading("RETIRED_SINGLE", gpu, 2); status = pages ? OK : NOT_SUPPORTED; break;
    case 30: value = reading("RETIRED_DOUBLE", gpu, 0); status = pages ? OK : NOT_SUPPORTED; break;
    case 82: value = reading("MEMORY_TEMPERATURE", gpu, 40); break;
    case 95: value = reading("ROLLOVERS", gpu, 0); break;
    case 194: value = -2; status = remaps() ? OK : NOT_SUPPORTED; break;
    case 226: value = reading("RESET_REQUIRED", gpu, 0); status = old ? OK : NOT_SUPPORTED; break;
    case 227: value = reading("DRAIN", gpu, 0); status = old ? OK : NOT_SUPPORTED; break;
    case 230: value = reading("RECOVERY", gpu, 0); status = old ? INVALID_ARGUMENT : OK; break;
    default: return -1;
    }
    f->valueType = value < 0 ? 5 : 1;
    f->value.uiVal = (unsigned)value;
    return status;
}

static int field(Device d, FieldValue *f) {
    int of_card = card_field(d->index, f);
    if (of_card >= 0) return of_card;
    unsigned long long value = 0;
    int status = OK;
    if (f->fieldId == 90) value = (unsigned)number("SPEED", 0);
    else if (f->fieldId == 91) value = (unsigned)number("LINKS", 0);
    else if (f->fieldId != 147) status = link_field(d, f->fieldId, f->scopeId, &value);
    else if (setting("SWITCH_SIGNAL") && !is("SWITCH_SIGNAL", "count")) status = NOT_SUPPORTED;
    else for (int link = 0; switched() && link < number("LINKS", 0); link++) value += (unsigned)up(d->index, (unsigned)link);
    /* Counters are 64 bits wide. The rest are 32, and leave the union's other half as rubbish. */
    f->valueType = (f->fieldId >= 161 && f->fieldId <= 163) || f->fieldId >= 206 ? 3 : 1;
    f->value.ullVal = f->valueType == 3 ? value : ~0ull;
    if (f->valueType == 1) f->value.uiVal = (unsigned)value;
    return status;
}

/* The call succeeds even when a field does not. */
int nvmlDeviceGetFieldValues(Device d, int count, FieldValue *fields) {
    CARD;
    for (int i = 0; i < count; i++) fields[i].nvmlReturn = field(d, &fields[i]);
    return OK;
}

int nvmlDeviceGetP2PStatus(Device d, Device other, int capability, int *out) {
    CARD;
    int joined = setting("WIRING") && gpu / group() == other->index / group();
    if (is("WIRING", "cube") && (gpu ^ other->index) > 4) joined = 0;
    for (int end = 0; end < 2; end++) {
        int index = end ? gpu : other->index;
        if (on_gpu("CUT", index) || on_gpu("NO_P2P", index)) joined = 0;
    }
    *out = capability == 2 && !joined ? 5 : 0;
    return OK;
}

int nvmlDeviceGetTopologyCommonAncestor(Device d, Device other, int *out) {
    CARD;
    *out = gpu / 4 == other->index / 4 ? 40 : 50;
    return OK;
}

/* nvmlDeviceGetSerial is left out, as a driver may lack a function. */
