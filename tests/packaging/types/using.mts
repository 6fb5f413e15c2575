import { createPool } from "tensorheap";

using pool = createPool();
using session = pool.session();
using tensor = session.empty("uint8", [1]);
using pin = tensor.pin();
export const ptr: number = pin.ptr;
