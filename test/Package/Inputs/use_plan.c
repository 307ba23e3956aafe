// Asks for the size of a workspace, and then offers too little.

#include "plan.h"

#include <stdio.h>

int main(int argc, char **argv) {
  float data[2][3] = {{0}}, ten = 10, first[8][32], second[2][3];
  RaddleOperand factor = {&ten, RaddleF32, 0, {0}, {0}};
  RaddleOperand x = {data, RaddleF32, 2, {2, 3}, {3, 1}};
  RaddleOperand corner = {first, RaddleF32, 2, {8, 32}, {32, 1}};
  RaddleOperand once = {second, RaddleF32, 2, {2, 3}, {3, 1}};
  RaddleModule *module;
  size_t bytes;
  raddleExitOnError(raddleLoad(argv[argc - 1], &module));
  raddleExitOnError(plan_workspace_bytes(module, factor, x, &bytes));
  printf("%zu bytes\n", bytes);
  if (plan_launch(module, factor, x, corner, once, NULL, bytes - 1, NULL) ==
      RaddleInvalidArgument)
    puts(raddleLastError());
  raddleUnload(module);
  return 0;
}
