export { withLock } from '../core/lock.js';
export { isRunning } from '../core/processes.js';
