export const networkCodes = {
  'dns-failed': 'The host name does not resolve.',
  'connection-refused': 'Nothing listens at the address.',
  'connection-timeout': 'The address did not answer in time.',
  'network-unreachable': 'There is no route to the address.',
  'connection-lost': 'The connection broke before the answer ended.',
  'proxy-unreachable': 'The proxy cannot be reached.',
  'proxy-auth-required': "The proxy's password is missing or wrong.",
  'proxy-refused': 'The proxy did not connect to the server.',
  'request-timeout': 'The server accepted the connection but did not answer in time.',
  'not-http': 'The answer is not HTTP.',
} as const;

export const tlsCodes = {
  'ca-unreadable': 'The CA file cannot be read.',
  'ca-invalid': 'The CA holds no PEM certificate.',
  'tls-unknown-authority': "An untrusted authority signed the server's certificate.",
  'tls-name-mismatch': "The server's certificate does not name this address.",
  'tls-certificate-expired': "The server's certificate, or its authority's, has expired.",
  'tls-certificate-not-yet-valid': "The server's certificate is not valid yet.",
  'tls-certificate-invalid': "The server's certificate is unusable for another reason.",
  'tls-not-tls': 'The port does not speak TLS.',
  'tls-timeout': 'The TLS handshake never finished.',
  'tls-client-rejected': 'The server ended the handshake over a missing or unacceptable client certificate.',
  'tls-handshake-failed': 'The TLS handshake failed for another reason.',
} as const;
