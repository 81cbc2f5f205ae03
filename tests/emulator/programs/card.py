"""Asks one GPU about itself, IPC and NCCL, and prints the answers. It runs on a real GPU too."""

import ctypes
import json
import os
import subprocess
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

runtime, driver = ctypes.CDLL(None), ctypes.CDLL("libcuda.so.1")
if not hasattr(runtime, "cudaMalloc"):
    runtime = ctypes.CDLL("libcudart.so.13")
MIB, INT32, SUM = 1 << 20, 2, 0


class Handle(ctypes.Structure):
    _fields_ = [("data", ctypes.c_ubyte * 64)]


class UniqueId(ctypes.Structure):
    _fields_ = [("data", ctypes.c_ubyte * 128)]


def asked(function, *arguments, kind=c_int):
    out = kind()
    return [function(byref(out), *arguments), out.value]


def allocate(size=MIB):
    code, address = asked(runtime.cudaMalloc, c_size_t(size), kind=c_void_p)
    assert code == 0
    return c_void_p(address)


def free():
    out = c_size_t()
    assert runtime.cudaMemGetInfo(byref(out), byref(c_size_t())) == 0
    return out.value


def first_int(pointer):
    return asked(runtime.cudaMemcpy, pointer, c_size_t(4), 4)


def child(*arguments, **variables):
    command = [sys.executable, __file__, *arguments]
    return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE)


def answer(process):
    return json.loads(process.communicate()[0].splitlines()[-1])


def attributes():
    return {number: asked(driver.cuDeviceGetAttribute, number, 0) for number in range(1, 148)}


def count():
    return asked(runtime.cudaGetDeviceCount)


def visible():
    lists = ["", "0", "1", "-1", "0,1", "1,0", "0,0", "0,-1", "0,x", "0,", " 0", "0x", "GPU-zz"]
    return {each: answer(child("count", CUDA_VISIBLE_DEVICES=each)) for each in lists}


def peers():
    return {
        "reach itself": asked(runtime.cudaDeviceCanAccessPeer, 0, 0),
        "reach none": asked(runtime.cudaDeviceCanAccessPeer, 0, 1)[0],
        "enable itself": runtime.cudaDeviceEnablePeerAccess(0, 0),
        "enable none": runtime.cudaDeviceEnablePeerAccess(1, 0),
        "disable itself": runtime.cudaDeviceDisablePeerAccess(0),
        "select none": runtime.cudaSetDevice(1),
    }


def opened(text):
    handle = Handle.from_buffer_copy(bytes.fromhex(text))
    before = free()
    code, address = asked(runtime.cudaIpcOpenMemHandle, handle, 1, kind=c_void_p)
    if code:
        return code
    pointer = c_void_p(address)
    again = asked(runtime.cudaIpcOpenMemHandle, handle, 1, kind=c_void_p)
    return {
        "reads": first_int(pointer),
        "takes MiB": (before - free()) // MIB,
        "opens again at the same address": [again[0], again[1] == address],
        "fills": runtime.cudaMemset(pointer, 2, c_size_t(4)) or runtime.cudaDeviceSynchronize(),
        "shares it on": runtime.cudaIpcGetMemHandle(byref(Handle()), pointer),
        "closes": [runtime.cudaIpcCloseMemHandle(pointer) for _ in range(3)],
    }


def ipc():
    pointer, handle, host = allocate(64 * MIB), Handle(), ctypes.create_string_buffer(8)
    runtime.cudaMemset(pointer, 1, c_size_t(4))
    runtime.cudaDeviceSynchronize()
    found = {
        "of host memory": runtime.cudaIpcGetMemHandle(byref(handle), host),
        "of an inner address": runtime.cudaIpcGetMemHandle(byref(handle), c_void_p(pointer.value + 512)),
        "of an allocation": runtime.cudaIpcGetMemHandle(byref(handle), pointer),
        "opened by its owner": opened(bytes(handle).hex()),
        "of zeros": opened(bytes(64).hex()),
        "closed by its owner": runtime.cudaIpcCloseMemHandle(pointer),
        "opened by another": answer(child("opened", bytes(handle).hex())),
        "the owner then reads": first_int(pointer),
    }
    runtime.cudaFree(pointer)
    return found | {"opened once freed": answer(child("opened", bytes(handle).hex()))}


def granules():
    taken = {}
    for size in (1, 1, MIB, MIB + 1, 3 * MIB, 5 * MIB + 1):
        before = free()
        allocate(size)
        taken.setdefault(size, []).append((before - free()) / MIB)
    return taken


def communicator(nccl, identity, rank, size):
    return asked(nccl.ncclCommInitRank, size, identity, rank, kind=c_void_p)


def unique_id(nccl):
    identity = UniqueId()
    assert nccl.ncclGetUniqueId(byref(identity)) == 0
    return identity


def joined(text, rank):
    nccl = ctypes.CDLL("libnccl.so.2")
    return communicator(nccl, UniqueId.from_buffer_copy(bytes.fromhex(text)), int(rank), 2)[0]


def collectives():
    nccl = ctypes.CDLL("libnccl.so.2")
    nccl.ncclGetErrorString.restype = c_char_p
    a, b, one = allocate(), allocate(), c_size_t(1)
    comm = c_void_p(communicator(nccl, unique_id(nccl), 0, 1)[1])
    runtime.cudaMemset(a, 1, c_size_t(4))

    def grouped(sent, received):
        nccl.ncclGroupStart()
        if sent:
            nccl.ncclSend(a, c_size_t(sent), INT32, 0, comm, None)
        if received:
            nccl.ncclRecv(b, c_size_t(received), INT32, 0, comm, None)
        return nccl.ncclGroupEnd()

    shared = bytes(unique_id(nccl)).hex()
    return {
        "texts": [nccl.ncclGetErrorString(code).decode() for code in range(8)],
        "rank past the size": communicator(nccl, unique_id(nccl), 1, 1)[0],
        "two ranks on one GPU": [answer(each) for each in [child("joined", shared, rank) for rank in "01"]],
        "sum": [nccl.ncclAllReduce(a, b, one, INT32, SUM, comm, None), first_int(b)],
        "no items": nccl.ncclAllReduce(None, None, c_size_t(0), INT32, SUM, comm, None),
        "no communicator": nccl.ncclAllReduce(a, b, one, INT32, SUM, None, None),
        "bad type": nccl.ncclAllReduce(a, b, one, 99, SUM, comm, None),
        "bad reduction": nccl.ncclAllReduce(a, b, one, INT32, 99, comm, None),
        "bad root": nccl.ncclBroadcast(a, b, one, INT32, 1, comm, None),
        "bad peer": nccl.ncclSend(a, one, INT32, 1, comm, None),
        "end of no group": nccl.ncclGroupEnd(),
        "to itself": grouped(1, 1),
        "to itself, unreceived": grouped(1, 0),
        "destroy": nccl.ncclCommDestroy(comm),
    }


if __name__ == "__main__":
    if sys.argv[1] != "count":
        assert runtime.cudaFree(None) == 0
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
