// VMA is a single header; its code is compiled here.
#define VMA_IMPLEMENTATION
#include "vulkan/vma.h"
