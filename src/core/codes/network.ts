export const networkCodes = {
  'dns-failed': 'The host name does not resolve.',
  'connection-refused': 'Nothing listens at the address.',
  'connection-timeout': 'The address did not answer in time.',
  'network-unreachable': 'There is no route to the address.',
  'connection-lost': 'The connection broke before the answer was complete.',
  'proxy-unreachable': 'The proxy cannot be reached.',
  'proxy-auth-required': 'The proxy wants a password, or refused the one given.',
  'proxy-refused': 'The proxy would not or could not connect to the server.',
  'request-timeout': 'The server accepted the connection but did not answer in time.',
  'not-http': 'The server answered with something other than HTTP.',
} as const;

export const tlsCodes = {
  'ca-unreadable': 'The certificate authority file is absent, unreadable or over 16 MiB.',
  'ca-invalid': 'The certificate authority holds no PEM certificate.',
  'tls-unknown-authority': "The server's certificate was signed by an authority that is not trusted.",
  'tls-name-mismatch': "The address is not among the names in the server's certificate.",
  'tls-certificate-expired': "The server's certificate, or its authority's, has expired.",
  'tls-certificate-not-yet-valid': "The server's certificate is not valid yet.",
  'tls-certificate-invalid': "The server's certificate cannot be used for another reason.",
  'tls-not-tls': 'The port does not speak TLS.',
  'tls-timeout': 'The port accepted the connection but never finished the TLS handshake.',
  'tls-client-rejected': 'The server ended the handshake over a missing or unacceptable client certificate.',
  'tls-handshake-failed': 'The TLS handshake failed for another reason.',
} as const;
