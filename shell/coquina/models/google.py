"""Google's Gemini models, through their OpenAI-compatible endpoint."""

from coquina.models.openai import CompatibleModel


class GoogleModel(CompatibleModel):
    """`api_key` defaults to GOOGLE_API_KEY or GEMINI_API_KEY, `base_url` to GOOGLE_BASE_URL."""

    provider = "google"

    _prefix = "google"
    _home = "https://generativelanguage.googleapis.com/v1beta/openai"
    _url_variable = "GOOGLE_BASE_URL"
    _key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
