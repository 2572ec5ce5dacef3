export { type Connection, connect } from './client/connect.js';
export type { ConnectOptions } from './client/options.js';
export type { Upgrade, Upgraded, UpgradeInit } from './client/upgrade.js';
export type { ErrorCode } from './core/codes/index.js';
export { KubecredError, type Origin } from './core/error.js';
export type { Clock, Host, TraceEvent } from './core/host.js';
export type { Secret } from './core/secret.js';
export type { Target } from './kubeconfig/target.js';
