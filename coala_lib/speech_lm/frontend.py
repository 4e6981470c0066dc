"""The trained layers between the encoder and the language model: adapter, CTC module and audio projection."""

import torch
from torch import Tensor, nn

from coala_lib.encoders import Encoder, Features
from coala_lib.settings import SpeechLmSettings

ATTENTION_BLOCKS = 2
ATTENTION_HEADS = 4
POSTERIOR_WIDTH = 64
POSTERIOR_TEMPERATURE = 3.0


class ZeroInitLinear(nn.Linear):
    """A linear layer that is initialized to zero and scaled down, for a residual branch beside pretrained weights."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs) * self.in_features**-0.5


class Frontend(nn.Module):
    def __init__(self, encoder: Encoder, settings: SpeechLmSettings, lm_width: int) -> None:
        super().__init__()
        # A pretrained CTC head fixes the frame rate. Characters learned from scratch need about 25 frames a second.
        stride, width = 1 if encoder.has_ctc_head else settings.stride, settings.adapter_width
        self.frame_seconds = encoder.frame_seconds * stride
        token_count, padding = len(encoder.vocabulary.pieces), max(1, stride // 2)
        self.norm = nn.LayerNorm(encoder.width)
        self.convolution = nn.Conv1d(encoder.width, width, 2 * padding + 1, stride, padding=padding)
        self.blocks = nn.Sequential(
            *(_create_attention_block(width) for _ in range(ATTENTION_BLOCKS)), nn.LayerNorm(width)
        )
        self.ctc = ZeroInitLinear(width, token_count) if encoder.has_ctc_head else nn.Linear(width, token_count)
        if settings.frame_tokens:
            self.projection = nn.Linear(width + token_count, lm_width)
        else:
            self.posterior_projection = nn.Linear(token_count, POSTERIOR_WIDTH)
            self.projection = ZeroInitLinear(width + POSTERIOR_WIDTH + 1, lm_width)

    def forward(self, encoder_output: Features) -> tuple[Tensor, Tensor]:
        """Return the adapter's (frames, width) output and the (frames, vocabulary) CTC log-probabilities."""
        adapter_output = self.blocks(nn.functional.gelu(self.convolution(self.norm(encoder_output.frames).T)).T[None])[
            0
        ]
        logits = self.ctc(adapter_output)
        if encoder_output.log_probs is not None:
            logits = logits + encoder_output.log_probs
        return adapter_output, logits.log_softmax(-1)

    def project_frames(self, adapter_output: Tensor, log_probs: Tensor) -> Tensor:
        """Project each frame's CTC alignment, with the adapter's output there, to (frames, lm_width)."""
        return self.projection(torch.cat([adapter_output, log_probs.exp()], 1))

    def project_spans(self, adapter_output: Tensor, log_probs: Tensor, starts: Tensor) -> Tensor:
        """Embed the frames from each of the (spans,) `starts` to the next, as (spans, lm_width).

        The inputs are the mean adapter output, the mean tempered CTC posterior, and the maximum uncertainty.
        """
        frames = torch.arange(len(adapter_output), device=adapter_output.device)
        ends = torch.cat([starts[1:], frames[-1:] + 1]).maximum(starts + 1)
        mask = ((frames >= starts[:, None]) & (frames < ends[:, None])).float()
        posterior = (log_probs.detach() / POSTERIOR_TEMPERATURE).softmax(-1)
        frame_features = torch.cat([adapter_output, self.posterior_projection(posterior)], 1)
        pooled = mask @ frame_features / mask.sum(1, keepdim=True)
        uncertainty = (mask * (1 - posterior.amax(1))).amax(1, keepdim=True)
        # The scalar is scaled up so that its weights train as fast as those of the pooled vector.
        return self.projection(torch.cat([pooled, uncertainty * pooled.shape[1] ** 0.5], 1))


def _create_attention_block(width: int) -> nn.Module:
    return nn.TransformerEncoderLayer(
        width, ATTENTION_HEADS, 4 * width, dropout=0.0, activation="gelu", batch_first=True, norm_first=True
    )
