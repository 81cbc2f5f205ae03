/* Where a Python program stands. Any other program lacks these functions. Callers must not hold the lock. */
#include "model.h"

#define WEAK __attribute__((weak))
WEAK int Py_IsInitialized(void);
WEAK int PyGILState_Ensure(void);
WEAK void PyGILState_Release(int state);
WEAK void *PyGILState_GetThisThreadState(void);
WEAK void *PyThreadState_GetFrame(void *thread);
WEAK void *PyFrame_GetBack(void *frame);
WEAK void *PyFrame_GetCode(void *frame);
WEAK int PyFrame_GetLineNumber(void *frame);
WEAK void *PyObject_GetAttrString(void *object, const char *name);
WEAK const char *PyUnicode_AsUTF8(void *text);
WEAK void PyErr_Clear(void);
WEAK int PyGILState_Check(void);
WEAK void *PyEval_SaveThread(void);
WEAK void PyEval_RestoreThread(void *thread);
WEAK void Py_DecRef(void *object);
WEAK int PyRun_SimpleStringFlags(const char *code, void *flags);

static bool runs_python(void) { return Py_IsInitialized && Py_IsInitialized(); }

/* The code object keeps the text alive. */
static const char *text_of(void *code, const char *name) {
  void *value = PyObject_GetAttrString(code, name);
  const char *text = value ? PyUnicode_AsUTF8(value) : NULL;
  if (!text) PyErr_Clear();
  Py_DecRef(value);
  return text ?: "?";
}

static const char *folder_and_file(const char *path) {
  const char *last = strrchr(path, '/'), *before = last ? memrchr(path, '/', last - path) : NULL;
  return before ? before + 1 : path;
}

/* The same as `_place` in waits.py. */
void python_frames(char text[TEXT_SIZE]) {
  *text = 0;
  if (!runs_python() || !PyGILState_GetThisThreadState()) return;
  int state = PyGILState_Ensure(), shown = 0;
  void *frame = PyThreadState_GetFrame(PyGILState_GetThisThreadState());
  for (void *back; frame && shown < 2; frame = back) {
    void *code = PyFrame_GetCode(frame);
    const char *path = text_of(code, "co_filename");
    size_t at = strlen(text);
    if (!strstr(path, "/torch/") && !strstr(path, "/vllm/distributed/") && !strstr(path, "/hwgate/inside/values/"))
      snprintf(text + at, TEXT_SIZE - at, "%s%s:%d in %s", shown++ ? ", from " : "", folder_and_file(path),
               PyFrame_GetLineNumber(frame), text_of(code, "co_name"));
    Py_DecRef(code);
    back = PyFrame_GetBack(frame);
    Py_DecRef(frame);
  }
  Py_DecRef(frame);
  PyGILState_Release(state);
}

void python_call(const char *module, const char *function) {
  if (!runs_python()) return;
  char code[TEXT_SIZE];
  snprintf(code, sizeof code, "try: __import__('hwgate.%s', fromlist=['_']).%s()\nexcept ImportError: pass",
           module, function);
  int state = PyGILState_Ensure();
  PyRun_SimpleStringFlags(code, NULL);
  PyGILState_Release(state);
}

void *python_follow_waits(UNUSED void *nothing) { return python_call("emulator.waits", "follow"), NULL; }
void *python_pause(void) { return runs_python() && PyGILState_Check() ? PyEval_SaveThread() : NULL; }

void python_resume(void *paused) {
  if (paused) PyEval_RestoreThread(paused);
}
