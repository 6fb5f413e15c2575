export type { RentOptions } from "./base/arguments.js";
export type { Resource } from "./pool/closing.js";
export type { Leak } from "./bridge/holders.js";
export type { PoolOptions } from "./bridge/settings.js";
export type { DataOf, DType, Shape, TypedArray } from "./base/dtypes.js";
export { TensorHeapError, type ErrorCode } from "./base/errors.js";
export type {
  PoolStats,
  RentalKind,
  Snapshot,
  SnapshotBlock,
  SnapshotSession,
} from "./formats/snapshot.js";
export type { Recording, RecordOptions } from "./pool/reports/recording.js";
export {
  instantiate,
  type Instantiated,
  type InstantiateOptions,
} from "./pool/kernels/instantiate.js";
export * from "./plan/index.js";
export type { AdmitOptions } from "./pool/admission.js";
export type { Binding } from "./pool/binding.js";
export type { GroupOptions, Member } from "./pool/contiguous.js";
export type { FromOptions } from "./pool/from.js";
export type { PagedCache, PagedOptions } from "./pool/paged.js";
export type { Pin } from "./pool/pin.js";
export { createPoolGroup, type PoolGroup } from "./pool/pool-group.js";
export { createPool, type Pool } from "./pool/pool.js";
export type { ReadOptions } from "./pool/read-from.js";
export type { Region } from "./pool/region.js";
export type { AcquireOptions, Session, SessionOptions, SessionStats } from "./pool/session.js";
export type { Tensor } from "./pool/tensor.js";
export { viewOf, type TensorRef } from "./pool/view-of.js";
export type { DataSource } from "./io/data.js";
