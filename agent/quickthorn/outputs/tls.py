"""TLS towards the broker, and what its failures mean."""

import ssl

from quickthorn.config.mqtt import MqttConfig
from quickthorn.errors import InputError

_HOST_NAME_MISMATCH, _ADDRESS_MISMATCH = 62, 64
_NOT_YET_VALID, _EXPIRED = 9, 10


def client_context(settings: MqttConfig) -> ssl.SSLContext:
    """Verifies the broker's certificate and name. There is no way to switch that off."""
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise InputError(f"mqtt.ca_file {settings.ca_file}: {_file_problem(error, 'a PEM certificate')}") from None
    # Python 3.13 would refuse the home-made authorities that most Mosquitto guides produce, for lacking key usage.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.cert_file:
        try:
            # With no password given, OpenSSL would wait at a prompt for that of an encrypted key.
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
        except OSError as error:
            problem = _file_problem(error, "a PEM certificate with its unencrypted key")
            raise InputError(f"mqtt.cert_file {settings.cert_file} and its key_file: {problem}") from None
    return context


def _file_problem(error: OSError, wanted: str) -> str:
    return f"not {wanted}" if isinstance(error, ssl.SSLError) else str(error.strerror)


def refusal(error: OSError) -> str | None:
    """Whose certificate was refused and what to do, or None if the error is about something else."""
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in (_HOST_NAME_MISMATCH, _ADDRESS_MISMATCH):
            advice = "use the host name that the certificate was made for"
        elif error.verify_code in (_NOT_YET_VALID, _EXPIRED):
            advice = "check its dates and this machine's clock"
        else:
            advice = "set mqtt.ca_file to the authority that signed it"
        return f"its certificate was refused ({error.verify_message.rstrip('.')}): {advice}"
    reason = str(getattr(error, "reason", ""))
    if "ALERT" in reason and any(word in reason for word in ("CERTIFICATE", "UNKNOWN_CA", "DECRYPT", "HANDSHAKE")):
        alert = reason.partition("ALERT_")[2].replace("_", " ").lower()
        return f"it refused our client certificate ({alert}): check mqtt.cert_file and mqtt.key_file"
    return None
