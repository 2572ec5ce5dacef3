export { type ApiResponse, bodyOf, sendRequest } from './api.js';
export { type Binaries, fetchBinaries } from './binaries.js';
export { type Cluster, type ClusterOptions, startCluster } from './cluster.js';
export { afterExit, type Flags } from './daemon.js';
export { createExecPlugin, type ExecPlugin, execCredential, type PluginAnswer } from './exec-plugin.js';
export { findProgram } from './find-program.js';
export { type FrontEnd, startHaproxy, startNginx } from './front-ends.js';
export { installCondaPackages } from './install.js';
export { certificateUser, type KubeconfigParts, kubeconfigText } from './kubeconfig.js';
export { type Listener, listen } from './listen.js';
export { FAULTS, type Fault, type FaultName, type NodeSettings } from './node/faults.js';
export { type NodeLab, startNode } from './node/node.js';
export { type OidcIssuer, startOidcIssuer, unsignedJwt } from './oidc-issuer.js';
export { freePort } from './ports.js';
export { type Proxy, startHttpProxy, startSocksProxy } from './proxies.js';
export { clusterRoleBinding, grant } from './rbac.js';
export { startRelay } from './relay.js';
export { type Running, type RunOptions, type RunResult, run, start, stdoutOf } from './run.js';
export { CLI, createScratch, type Scratch } from './scratch.js';
export {
  type FakeServer,
  sendJson,
  signLoopbackCertificate,
  startFakeServer,
  startHttpServer,
  startSilentListener,
} from './servers.js';
export { fetchTool } from './tools.js';
export { until } from './until.js';
