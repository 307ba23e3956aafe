/*===- Runtime.h - Loading and launching artifacts from C ---------*- C -*-===*\
|*
|* SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
|*
\*===----------------------------------------------------------------------===*/

#ifndef RADDLE_RUNTIME_H
#define RADDLE_RUNTIME_H

#ifdef __cplusplus
extern "C" {
#endif

/// The release of the runtime library, such as "0.1.0".
const char *raddleVersion(void);

#ifdef __cplusplus
}
#endif

#endif // RADDLE_RUNTIME_H
