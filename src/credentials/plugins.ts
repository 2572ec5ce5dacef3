// What can be learned of an exec stanza, whichever method serves it: kubectl runs the stanza's program even where
// kubecred does not. Doctor reaches the modules of a method only through this file and `LoginMethod`.
export { awsProfile, type Call, callOf, inheritedAwsKeys, programName, stanzaEnv, withFlag } from './exec/call.js';
export { busyPortFix, deviceCodeFix, explainPluginFailure, USAGE_ERROR } from './exec/failure.js';
export { findCommand } from './exec/find-command.js';
export { adviceFor, type PluginAdvice } from './exec/known-plugins.js';
export { locatePlugin } from './exec/launch.js';
export { checkPluginPolicy } from './exec/policy.js';
export { createExecSource, secretsOf } from './exec/source.js';
