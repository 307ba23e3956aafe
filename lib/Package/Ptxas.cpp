//===- Ptxas.cpp - From PTX to a cubin ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ptxas.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/raw_ostream.h"

using namespace llvm;

namespace raddle {
namespace {

Expected<std::string> readFile(const Twine &path) {
  auto buffer = MemoryBuffer::getFile(path);
  if (!buffer)
    return createFileError(path, buffer.getError());
  return (*buffer)->getBuffer().str();
}

Expected<int64_t> readFigure(StringRef log, StringRef unit) {
  SmallVector<StringRef> groups;
  int64_t figure = 0;
  if (!Regex(("([0-9]+) " + unit).str()).match(log, &groups) ||
      groups[1].getAsInteger(10, figure))
    return createStringError("ptxas did not report its " + unit + ":\n" + log);
  return figure;
}

Error readLog(StringRef log, Assembly &assembly) {
  for (auto [unit, figure] :
       {std::pair{"registers", &assembly.registers},
        std::pair{"bytes spill stores", &assembly.spillBytes},
        std::pair{"bytes stack frame", &assembly.stackBytes}})
    if (Error error = readFigure(log, unit).moveInto(*figure))
      return error;
  for (StringRef line : split(log, '\n'))
    if (line.contains("(C75") || line.contains("warning :"))
      assembly.notes.push_back(line.split(": ").second.trim().str());
  return Error::success();
}

} // namespace

Expected<std::string> findPtxas(StringRef requested) {
  if (!requested.empty()) {
    if (!sys::fs::can_execute(requested))
      return createStringError("ptxas was given as '" + requested +
                               "', which is not a program");
    return requested.str();
  }
  if (auto onPath = sys::findProgramByName("ptxas"))
    return *onPath;
  SmallVector<std::string> candidates;
  if (auto home = sys::Process::GetEnv("CUDA_HOME"))
    candidates.push_back(*home + "/bin/ptxas");
  std::string program = sys::fs::getMainExecutable("", nullptr);
  candidates.push_back(sys::path::parent_path(program).str() + "/ptxas");
  for (const std::string &candidate : candidates)
    if (sys::fs::can_execute(candidate))
      return candidate;
  return createStringError(
      "cannot find ptxas on PATH or under CUDA_HOME; install the CUDA toolkit "
      "or run `pip install nvidia-cuda-nvcc`, or name one with the ptxas "
      "option");
}

Expected<Assembly> runPtxas(StringRef ptxas, StringRef ptx, StringRef chip) {
  SmallString<128> folder;
  if (std::error_code code = sys::fs::createUniqueDirectory("raddle", folder))
    return createStringError("cannot make a temporary folder for ptxas: " +
                             code.message());
  scope_exit cleanUp([&] { (void)sys::fs::remove_directories(folder); });
  std::string input = (folder + "/kernel.ptx").str();
  std::string output = (folder + "/kernel.cubin").str();
  std::string logPath = (folder + "/log").str();

  if (Error error = writeToOutput(input, [&](raw_ostream &stream) {
        stream << ptx;
        return Error::success();
      }))
    return error;
  std::string launchError;
  int status = sys::ExecuteAndWait(
      ptxas, {ptxas, "-v", "--gpu-name", chip, input, "-o", output},
      std::nullopt, {StringRef(), logPath, logPath}, 0, 0, &launchError);
  if (status < 0)
    return createStringError("cannot run " + ptxas + ": " + launchError);

  std::string log;
  if (Error error = readFile(logPath).moveInto(log))
    return error;
  if (status != 0)
    return createStringError(ptxas + " rejected the kernel:\n" +
                             StringRef(log).rtrim());
  Assembly assembly;
  if (Error error = readLog(log, assembly))
    return error;
  if (Error error = readFile(output).moveInto(assembly.cubin))
    return error;
  return assembly;
}

} // namespace raddle
