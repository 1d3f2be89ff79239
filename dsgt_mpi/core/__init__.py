"""What every layer needs: errors, options, files, kernels, linear algebra and saved state."""
