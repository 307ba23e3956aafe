//===- PipeOps.h - The pipe dialect -----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_PIPE_PIPEOPS_H
#define RADDLE_PIPE_PIPEOPS_H

#include "Tile/TileOps.h"

#include "Pipe/PipeDialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "Pipe/PipeTypes.h.inc"
#define GET_OP_CLASSES
#include "Pipe/PipeOps.h.inc"

#endif // RADDLE_PIPE_PIPEOPS_H
