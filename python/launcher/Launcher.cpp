//===- Launcher.cpp - Launches from Python without running Python ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A launcher takes the everyday call: plain tensors of one GPU, on the current
// stream. It returns None for any other before it has launched anything, and
// raddle/compiled.py then makes that call, or words the error.
//
//===----------------------------------------------------------------------===//

#include <Python.h>

#include "DLPack.h"
#include "raddle/Runtime.h"

#include <algorithm>
#include <cstring>
#include <memory>

using namespace raddle;

namespace {

constexpr int maxOperands = 128;

/// What one operand may be. This and Plan are filled in by raddle/_launcher.py.
struct Pattern {
  int32_t type;
  /// -1 for a scalar.
  int32_t rank;
  int32_t dlpackCode, dlpackBits, dlpackLanes;
  /// Whether plain bytes will do as well.
  int32_t takesBytes;
  int64_t least[RADDLE_MAX_RANK], most[RADDLE_MAX_RANK];
  /// For a result, the keywords with which `new_empty` makes it.
  PyObject *keywords;
  /// For a result that is written in place, the number of its argument; or -1.
  int32_t inPlace;
};

struct Plan {
  RaddleModule *module;
  decltype(&raddleDescribeResults) describeResults;
  decltype(&raddleWorkspaceBytes) workspaceBytes;
  decltype(&raddleLaunch) launch;
  const dlpack::ExchangeApi *exchange;
  /// A tuple of the types of tensors, which a subclass does not match.
  PyObject *tensorTypes;
  /// Raises the runtime's error for a status.
  PyObject *check;
  /// A list that launches add to, and what empties it with a warning.
  PyObject *fallbacks, *warn;
  /// None if the artifact has no workspace.
  PyObject *workspaceKeywords;
  /// None if arguments that require a gradient may always pass.
  PyObject *isGradEnabled;
  const Pattern *patterns;
  int32_t numArguments, numResults;
  int32_t deviceType;
  /// -1 for any.
  int32_t gpu;
  /// Whether an int may stand for a float.
  int32_t converts;
  int32_t returnsTuple;
};

struct Release {
  void operator()(PyObject *object) const { Py_DECREF(object); }
};
using Owned = std::unique_ptr<PyObject, Release>;

PyObject *newEmptyName, *requiresGradName, *isNegName;

union Scalar {
  float f32;
  int32_t i32;
  int64_t i64;
  bool boolean;
};

/// A method that returns false or null has declined the call, unless it has
/// set a Python exception.
class Call {
public:
  explicit Call(const Plan &plan)
      : plan(plan), count(plan.numArguments + plan.numResults), gpu(plan.gpu) {}

  Owned run(PyObject *arguments, PyObject *out) {
    if (PyTuple_Size(arguments) != plan.numArguments)
      return nullptr;
    for (int i = 0; i < plan.numArguments; ++i) {
      PyObject *argument = PyTuple_GetItem(arguments, i);
      if (!(plan.patterns[i].rank < 0
                ? takeScalar(i, argument)
                : takeGiven(i, argument) && !wantsGradient(argument)))
        return nullptr;
    }
    Owned results = out == Py_None ? makeResults(arguments) : takeResults(out);
    if (!results || !launch())
      return nullptr;
    if (!plan.returnsTuple)
      return Owned(Py_NewRef(PyTuple_GetItem(results.get(), 0)));
    return results;
  }

private:
  bool takeScalar(int i, PyObject *object) {
    int32_t type = plan.patterns[i].type;
    Scalar &scalar = scalars[i];
    operands[i] = {.data = &scalar, .type = type};
    if (type == RaddleBool) {
      scalar.boolean = object == Py_True;
      return PyBool_Check(object);
    }
    if (PyFloat_CheckExact(object)) {
      scalar.f32 = static_cast<float>(PyFloat_AsDouble(object));
      return type == RaddleF32;
    }
    if (!PyLong_CheckExact(object))
      return false;
    int overflow = 0;
    int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow != 0)
      return false;
    if (type == RaddleF32) {
      scalar.f32 = static_cast<float>(value);
      return plan.converts != 0;
    }
    if (type == RaddleI32) {
      scalar.i32 = static_cast<int32_t>(value);
      return scalar.i32 == value;
    }
    scalar.i64 = value;
    return type == RaddleI64;
  }

  bool view(PyObject *object, dlpack::Tensor &tensor) {
    bool isPlain = false;
    for (Py_ssize_t i = PyTuple_Size(plan.tensorTypes); i-- > 0;)
      isPlain |= PyTuple_GetItem(plan.tensorTypes, i) ==
                 reinterpret_cast<PyObject *>(Py_TYPE(object));
    if (!isPlain)
      return false;
    if (plan.exchange->view(object, &tensor) != 0) {
      PyErr_Clear();
      return false;
    }
    tensor.data = static_cast<char *>(tensor.data) + tensor.byteOffset;
    gpu = gpu < 0 ? tensor.device : gpu;
    model = model ? model : object;
    return tensor.deviceType == plan.deviceType && tensor.device == gpu;
  }

  bool takeTensor(int i, PyObject *object) {
    const Pattern &pattern = plan.patterns[i];
    dlpack::Tensor tensor;
    auto holds = [&](int32_t code, int32_t bits, int32_t lanes) {
      return tensor.code == code && tensor.bits == bits &&
             tensor.lanes == lanes;
    };
    constexpr int32_t unsignedCode = 1;
    if (!view(object, tensor) || tensor.rank != pattern.rank ||
        !(holds(pattern.dlpackCode, pattern.dlpackBits, pattern.dlpackLanes) ||
          (pattern.takesBytes != 0 && holds(unsignedCode, 8, 1))) ||
        (tensor.rank > 0 && !tensor.strides))
      return false;
    RaddleOperand &operand = operands[i];
    operand = {.data = tensor.data, .type = pattern.type, .rank = tensor.rank};
    for (int axis = 0; axis < tensor.rank; ++axis) {
      int64_t size = operand.shape[axis] = tensor.shape[axis];
      operand.strides[axis] = tensor.strides[axis];
      if (size < pattern.least[axis] || size > pattern.most[axis])
        return false;
    }
    return true;
  }

  /// DLPack leaves out that PyTorch has yet to negate a tensor.
  bool takeGiven(int i, PyObject *object) {
    return takeTensor(i, object) &&
           Owned(PyObject_CallMethodObjArgs(object, isNegName, nullptr))
                   .get() == Py_False;
  }

  /// Also true if there is no telling.
  bool wantsGradient(PyObject *tensor) const {
    return plan.isGradEnabled != Py_None &&
           Owned(PyObject_GetAttr(tensor, requiresGradName)).get() !=
               Py_False &&
           (PyErr_Occurred() ||
            Owned(PyObject_CallNoArgs(plan.isGradEnabled)).get() != Py_False);
  }

  /// Through the framework's own method, since a tensor that DLPack allocates
  /// is foreign to PyTorch's streams and graphs.
  Owned makeTensor(const int64_t *shape, int rank, PyObject *keywords) {
    Owned sizes(PyTuple_New(rank));
    if (!sizes)
      return nullptr;
    for (int axis = 0; axis < rank; ++axis) {
      PyObject *size = PyLong_FromLongLong(shape[axis]);
      if (!size)
        return nullptr;
      PyTuple_SetItem(sizes.get(), axis, size);
    }
    Owned arguments(PyTuple_Pack(1, sizes.get()));
    Owned method(arguments ? PyObject_GetAttr(model, newEmptyName) : nullptr);
    if (!method)
      return nullptr;
    return Owned(PyObject_Call(method.get(), arguments.get(), keywords));
  }

  Owned makeResults(PyObject *arguments) {
    std::fill_n(operands + plan.numArguments, plan.numResults, RaddleOperand{});
    if (!model ||
        plan.describeResults(plan.module, operands, count) != RaddleSuccess)
      return nullptr;
    Owned results(PyTuple_New(plan.numResults));
    for (int i = plan.numArguments; results && i < count; ++i) {
      const Pattern &pattern = plan.patterns[i];
      Owned result =
          pattern.inPlace < 0
              ? makeTensor(operands[i].shape, operands[i].rank,
                           pattern.keywords)
              : Owned(Py_NewRef(PyTuple_GetItem(arguments, pattern.inPlace)));
      if (!result || !takeTensor(i, result.get()))
        return nullptr;
      PyTuple_SetItem(results.get(), i - plan.numArguments, result.release());
    }
    return results;
  }

  Owned takeResults(PyObject *out) {
    Owned results(PyTuple_CheckExact(out) ? Py_NewRef(out)
                                          : PyTuple_Pack(1, out));
    if (!results || PyTuple_Size(results.get()) != plan.numResults)
      return nullptr;
    for (int i = 0; i < plan.numResults; ++i)
      if (!takeGiven(plan.numArguments + i, PyTuple_GetItem(results.get(), i)))
        return nullptr;
    return results;
  }

  bool launch() {
    size_t bytes = 0;
    if (plan.workspaceKeywords != Py_None &&
        plan.workspaceBytes(plan.module, operands, count, &bytes) !=
            RaddleSuccess)
      return false;
    // Once freed, the framework reuses it only for later work on this stream.
    Owned workspace;
    dlpack::Tensor scratch{};
    if (bytes != 0) {
      // An allocator need not align it.
      size_t room = bytes + RADDLE_WORKSPACE_ALIGNMENT;
      auto size = static_cast<int64_t>(room);
      workspace = makeTensor(&size, 1, plan.workspaceKeywords);
      if (!workspace || !view(workspace.get(), scratch))
        return false;
      std::align(RADDLE_WORKSPACE_ALIGNMENT, bytes, scratch.data, room);
    }
    void *stream = nullptr;
    if (plan.exchange->getCurrentStream(plan.deviceType, gpu, &stream) != 0)
      return false;

    // The driver blocks while its queue is full.
    PyThreadState *thread = PyEval_SaveThread();
    RaddleStatus status =
        plan.launch(plan.module, operands, count, scratch.data, bytes, stream);
    PyEval_RestoreThread(thread);
    if (status != RaddleSuccess)
      Py_XDECREF(PyObject_CallFunction(plan.check, "i", status));
    else if (PyList_Size(plan.fallbacks) != 0)
      return Owned(PyObject_CallNoArgs(plan.warn)) != nullptr;
    return status == RaddleSuccess;
  }

  const Plan &plan;
  int count;
  int32_t gpu;
  /// The first tensor, which new ones are made like.
  PyObject *model = nullptr;
  RaddleOperand operands[maxOperands];
  Scalar scalars[maxOperands];
};

/// `self` is a tuple of the plan's bytes and what they point into.
PyObject *launch(PyObject *self, PyObject *const *given, Py_ssize_t count) {
  if (count != 2 || !PyTuple_Check(given[0]))
    return PyErr_Format(PyExc_TypeError, "expected a tuple, and `out`");
  Plan plan;
  std::memcpy(&plan, PyBytes_AsString(PyTuple_GetItem(self, 0)), sizeof(plan));
  if (Owned results = Call(plan).run(given[0], given[1]))
    return results.release();
  return PyErr_Occurred() ? nullptr : Py_NewRef(Py_None);
}

PyMethodDef launchMethod = {
    "launch",
    reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(launch)),
    METH_FASTCALL};

PyObject *bind(PyObject *, PyObject *arguments) {
  PyObject *bytes = nullptr, *owner = nullptr;
  if (!PyArg_ParseTuple(arguments, "SO", &bytes, &owner))
    return nullptr;
  Plan plan;
  if (PyBytes_Size(bytes) != sizeof(plan))
    return PyErr_Format(PyExc_ValueError,
                        "the launcher is of another version of Raddle");
  std::memcpy(&plan, PyBytes_AsString(bytes), sizeof(plan));
  if (plan.exchange->major != dlpack::majorVersion || !plan.exchange->view ||
      plan.numArguments + plan.numResults > maxOperands)
    return Py_NewRef(Py_None);
  return PyCFunction_New(&launchMethod, arguments);
}

PyMethodDef methods[] = {
    {"bind", bind, METH_VARARGS,
     "bind(plan, owner): a launcher, or None if there can be none."},
    {}};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "raddle_launcher", nullptr, -1,
                          methods};

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming): Python looks for this name.
PyMODINIT_FUNC PyInit_raddle_launcher() {
  newEmptyName = PyUnicode_InternFromString("new_empty");
  requiresGradName = PyUnicode_InternFromString("requires_grad");
  isNegName = PyUnicode_InternFromString("is_neg");
  return newEmptyName && requiresGradName && isNegName
             ? PyModule_Create(&definition)
             : nullptr;
}
